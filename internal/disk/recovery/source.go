package recovery

import (
	"fmt"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// Source is a partition's directory and what the store knows about it.
type Source struct {
	FS    vfs.FS
	Path  string
	Topic string
	ID    sidefile.Identity

	// New allows the directory to be empty.
	New bool

	// Kafka is set if Kafka wrote to the directory last. With neither that nor
	// a state file, the recovery point is lost, and only the newest segment's
	// tail may be set aside.
	Kafka *Import

	// Start and HasGaps stand in for the state.
	Start   int64
	HasGaps bool

	// HasTransactions allows the log to have some, although nothing says where.
	HasTransactions bool

	// Journal is what the journals hold of the partition.
	Journal []journal.Entry

	// Live says that a writer may be at work, so the plan is for reading only:
	// a bad tail means "not yet", and is not examined.
	Live bool
}

// String returns the name of the partition's directory.
func (s Source) String() string { return fmt.Sprintf("%s-%d", s.Topic, s.ID.Partition) }

// Import is what Kafka's checkpoints say about a partition.
type Import struct {
	RecoveryPoint int64
}

func (s Source) file(name string) string { return filepath.Join(s.Path, name) }

func (s Source) path(seg Segment) string {
	return filepath.Join(s.Path, segment.Name(seg.Base, seg.Suffix))
}
