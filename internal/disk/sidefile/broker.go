package sidefile

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// The files that a broker keeps in a partition's directory, beside the segments.
const (
	EpochCheckpoint   = "leader-epoch-checkpoint"
	PartitionMetadata = "partition.metadata"
)

// NoEpoch is the leader epoch of a batch that has none.
const NoEpoch = -1

// Broker is what a partition remembers of a Kafka broker that has had it. It is zero for
// any other partition.
type Broker struct {
	Known bool

	// Epoch is stamped on all new batches: the broker's last leader epoch, or NoEpoch if the
	// log already has a higher one. A consumer that commits an epoch above the broker's
	// takes the broker's metadata for outdated, and waits.
	Epoch int32

	// WroteBelow is the offset below which the broker wrote every batch.
	WroteBelow int64

	// Diverged is the offset from which the broker has taken the log back, until the groups
	// and producers have followed.
	Diverged MinOffset

	// MirroredBelow is the offset after the last batch that was mirrored, or 0. Epochs
	// cannot show here that a mirror has been promoted.
	MirroredBelow int64
}

// Limit returns the leader epoch to stamp in place of epoch.
func (b Broker) Limit(epoch int32) int32 {
	if b.Known {
		return min(epoch, b.Epoch)
	}
	return epoch
}

// Below returns what holds of the log as far as end.
func (b Broker) Below(end int64) Broker {
	b.WroteBelow, b.MirroredBelow = min(b.WroteBelow, end), min(b.MirroredBelow, end)
	return b
}

// EpochStart is where a leader epoch begins.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// ReadEpochs returns the legible entries of a partition's [EpochCheckpoint], oldest first.
func ReadEpochs(fsys vfs.FS, dir string) ([]EpochStart, error) {
	data, err := vfs.ReadText(fsys, filepath.Join(dir, EpochCheckpoint))
	var starts []EpochStart
	for line := range strings.Lines(string(data)) {
		first, second, _ := strings.Cut(strings.TrimSpace(line), " ")
		epoch, epochErr := strconv.ParseUint(first, 10, 31)
		offset, offsetErr := strconv.ParseUint(second, 10, 63)
		if epochErr == nil && offsetErr == nil {
			starts = append(starts, EpochStart{int32(epoch), int64(offset)})
		}
	}
	return starts, vfs.IgnoreWrongKind(vfs.IgnoreMissing(err))
}
