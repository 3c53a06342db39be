package log

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/store"
)

// Config is a topic's settings, which the store keeps. The zero Config is one
// partition, synced on every append, kept for ever.
type Config struct {
	// Partitions is at most 10,000. Zero means one for a new topic, and no
	// change for an old one; any other count than an old topic's is
	// [ErrConflict].
	Partitions int

	// Sync says what an acknowledged append survives. The default is
	// [SyncAlways].
	Sync SyncMode

	// SyncInterval is the longest that [SyncPeriodic] leaves a record before
	// it starts to sync it. The default is one second. Other modes ignore it.
	SyncInterval time.Duration

	// SegmentBytes is the size at which a partition starts a new file. It is
	// under 2 GiB; a larger append gets a segment to itself. The default is
	// 256 MiB, or an eighth of RetainBytes if that is less. With
	// [Options.MaxBytes] it is at most a sixteenth of that.
	SegmentBytes int64

	// Compression applies to each append as a whole. The default is none.
	Compression Codec

	// RetainAge is how long records are kept at least, by their arrival and not
	// by Record.Time. A segment goes once its newest record is that old. The
	// default is for ever.
	RetainAge time.Duration

	// RetainBytes is how many bytes of log each partition keeps, its active
	// segment included. Beyond it the oldest segments go, in the background,
	// but never the one with the newest record. The default is everything.
	RetainBytes int64

	// RetainUntilConsumed removes records, about a second after every group that
	// reads the topic has finished with them. Without such a group it removes
	// nothing. RetainAge and RetainBytes still apply, whatever is consumed. The
	// default is to keep records that have been consumed.
	RetainUntilConsumed bool

	// NeverDrop keeps [DropOldest] off the topic, as a table or a stream of events needs.
	// Its own retention, compaction and truncation still apply. The default is that a
	// full store may drop from any topic.
	NeverDrop bool

	// Compact removes, in the background, the records for whose key there is a
	// newer one. Offsets do not change. Every record needs a key, and a nil
	// Value is a tombstone, which deletes its key. The default is to keep all.
	Compact bool

	// TombstoneAge is how long a tombstone stays after compaction has removed
	// its key's older records, for readers that lag. The default is a day.
	TombstoneAge time.Duration

	// SegmentAge is how long after its first record a segment is ended, even if
	// it is not full. The default is a quarter of RetainAge, or no limit.
	SegmentAge time.Duration

	// KeyIndex keeps an index on disk that makes [Partition.Latest] and
	// [Partition.History] fast, and allows [Partition.AppendIfLatest]. It takes
	// 16 bytes a record. The default is none.
	KeyIndex bool

	// IndexInterval is the number of log bytes between index entries, and so
	// about how many a lookup scans. The default is 4096.
	IndexInterval int

	// MaxAppendBytes limits one append, as encoded and before compression: its
	// keys, values and headers, 61 bytes, and about 10 for each record. The
	// default is 16 MiB, and the most is 256 MiB. Lowering it leaves stored
	// records readable.
	MaxAppendBytes int

	// MaxCompactionLag is how long a value stays in the store's files at most, once a
	// newer record or a tombstone has replaced it. A topic that has been appended to is
	// rolled and compacted whenever half of this time has passed, which leaves the other
	// half for the work. It needs Compact. The default is no limit.
	MaxCompactionLag time.Duration

	// Repack rewrites each rolled segment once, in the background, as larger batches in
	// this codec, so that records that were appended one at a time compress well. They
	// keep their offsets, times and headers. A committed transaction's may become plain
	// records, between which [Partition.TruncateAfter] can cut. The default leaves
	// batches as they were appended.
	Repack Codec
}

// SyncMode says when appends reach the disk. In no mode does an acknowledged
// record wait in the process's own memory.
type SyncMode int

const (
	// SyncAlways returns from an append, and shows it to readers, once it is
	// on disk. It survives a power cut. Concurrent appends share their syncs.
	SyncAlways SyncMode = iota

	// SyncPeriodic returns once the append is in the page cache, where it
	// survives a crash of the process, and starts to sync it within
	// SyncInterval.
	SyncPeriodic

	// SyncManual is like SyncPeriodic, but promises a sync only at
	// [Partition.Sync], at the end of a segment and at [Store.Close].
	SyncManual
)

var syncModeNames = []string{SyncAlways: "always", SyncPeriodic: "periodic", SyncManual: "manual"}

// String returns "always", "periodic" or "manual".
func (m SyncMode) String() string {
	if m < 0 || int(m) >= len(syncModeNames) {
		return fmt.Sprintf("SyncMode(%d)", int(m))
	}
	return syncModeNames[m]
}

// MarshalText returns the mode's name.
func (m SyncMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText sets the mode from its name.
func (m *SyncMode) UnmarshalText(name []byte) error {
	i := slices.Index(syncModeNames, string(name))
	if i < 0 {
		return fmt.Errorf("%w: %q is not a sync mode; they are %s", ErrInvalid, name, strings.Join(syncModeNames, ", "))
	}
	*m = SyncMode(i)
	return nil
}

// WithDefaults returns c with the defaults in place of its zeros, where those do not
// stand for no limit. Partitions stays as it is.
func (c Config) WithDefaults() Config {
	filled := c.forStore()
	filled.Settings = filled.WithDefaults()
	result := configOf(filled)
	result.Sync = c.Sync // which may be one that has no name
	return result
}

func (c Config) forStore() store.Config {
	return store.Config{Partitions: c.Partitions, Settings: config.Settings{
		Sync:                config.SyncMode(c.Sync.String()),
		SyncInterval:        c.SyncInterval,
		SegmentBytes:        c.SegmentBytes,
		IndexInterval:       c.IndexInterval,
		MaxAppendBytes:      c.MaxAppendBytes,
		Compression:         c.Compression,
		RetainAge:           c.RetainAge,
		RetainBytes:         c.RetainBytes,
		RetainUntilConsumed: c.RetainUntilConsumed,
		NeverDrop:           c.NeverDrop,
		Compact:             c.Compact,
		TombstoneAge:        c.TombstoneAge,
		MaxCompactionLag:    c.MaxCompactionLag,
		Repack:              c.Repack,
		SegmentAge:          c.SegmentAge,
		KeyIndex:            c.KeyIndex,
	}}
}

func configOf(c store.Config) Config {
	return Config{
		Partitions:          c.Partitions,
		Sync:                SyncMode(slices.Index(syncModeNames, string(c.Sync))),
		SyncInterval:        c.SyncInterval,
		SegmentBytes:        c.SegmentBytes,
		IndexInterval:       c.IndexInterval,
		MaxAppendBytes:      c.MaxAppendBytes,
		Compression:         c.Compression,
		RetainAge:           c.RetainAge,
		RetainBytes:         c.RetainBytes,
		RetainUntilConsumed: c.RetainUntilConsumed,
		NeverDrop:           c.NeverDrop,
		Compact:             c.Compact,
		TombstoneAge:        c.TombstoneAge,
		MaxCompactionLag:    c.MaxCompactionLag,
		Repack:              c.Repack,
		SegmentAge:          c.SegmentAge,
		KeyIndex:            c.KeyIndex,
	}
}
