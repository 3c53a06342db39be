package log

import (
	"context"

	"github.com/furrow/furrow/internal/engine/partition"
)

// TruncateBefore makes offset the start, which may be inside an append, or the
// end, or [Newest]. Below the start it does nothing, and beyond the end it is
// [ErrOutOfRange]. It is durable on return, and deletes the segments that lie
// wholly before the offset.
func (p *Partition) TruncateBefore(offset int64) error {
	return p.inner.Change(func(w *partition.Writable) error { return w.Cleaner.TruncateBefore(offset) })
}

// TruncateAfter makes offset+1 the end, which may be inside an append, or the
// start. An offset outside that range is [ErrOutOfRange], and one inside a
// transaction [ErrInvalid]. It is durable on return.
//
// The offsets removed are used again, so a reader that had passed the new end
// gets [ErrTruncated]. What is kept of the last segment is copied, which takes
// time and space, while appends to the partition and all commits wait. Groups
// that had got further go back to the new end.
func (p *Partition) TruncateAfter(offset int64) error { return p.inner.TruncateAfter(offset) }

// Reset empties the partition, which goes on at offset next: higher or lower, as
// installing a Raft snapshot needs. It is durable on return. A reader that had
// passed next gets [ErrTruncated].
func (p *Partition) Reset(next int64) error { return p.inner.Reset(next) }

// Compact compacts all that has been appended so far, now, as the background does
// for rolled segments once half their bytes are new. Appends and reads go on.
// Tombstones stay for [Config.TombstoneAge]. For a topic without
// [Config.Compact] it is [ErrInvalid].
func (p *Partition) Compact(ctx context.Context) error {
	return p.inner.Change(func(w *partition.Writable) error { return w.Cleaner.Compact(ctx) })
}

// Erase removes every record with one of the keys that was appended before the call, and
// returns how many it removed. The count includes those of aborted and open transactions,
// and none from before the partition's start. It works on any topic, while appends and
// reads go on. Other records keep their offsets. A nil key is [ErrInvalid].
//
// Once it has returned nil, no segment, key index or journal holds those records, and no
// crash brings them back. After an error or a crash, a key's oldest records may be gone and
// its newest not: call it again. It does not reach .lost files, dead letters, mirrors and
// other copies, or the device's free blocks. A backup drops the records at its next run.
//
// It rewrites each segment that holds such a record, so it needs room for one more, and
// many keys in one call cost little more than one. To find those segments it reads the whole
// partition, unless the topic has [Config.KeyIndex]. It is paced like compaction, and waits
// for one that is under way, and for a backup.
func (p *Partition) Erase(ctx context.Context, keys ...[]byte) (removed int64, err error) {
	err = p.inner.Change(func(w *partition.Writable) error {
		removed, err = w.Cleaner.Erase(ctx, keys)
		return err
	})
	return removed, err
}
