package log

import (
	"context"
	"iter"

	"github.com/furrow/furrow/internal/engine/partition"
)

// NoRecord is, for [Partition.AppendIfLatest], the offset of a key that has no
// record.
const NoRecord int64 = -1

// Latest returns the newest record with key, which may be a tombstone. If there is
// none, the error is [ErrNotFound] and the Offset [NoRecord]. With [Config.KeyIndex] it
// costs a few times what a Get does. Without it, it scans backward.
func (p *Partition) Latest(key []byte) (Record, error) {
	rec, err := p.engine.ByKey.Latest(key)
	if err != nil {
		rec.Offset = NoRecord
	}
	return rec, err
}

// History yields the records with key, newest first, at the cost of a
// [Partition.Latest] for each batch that has any. An error is the last thing that
// it yields.
func (p *Partition) History(key []byte) iter.Seq2[Record, error] {
	return p.engine.ByKey.History(key)
}

// RecordsByKey is [Partition.Records] for the records with key: it yields them oldest
// first, from an offset or [Oldest] to the end as it is when the loop starts. Its memory
// does not grow with their number. With [Config.KeyIndex] it reads little more than
// their batches, and without it the whole log from that offset on. A nil key matches
// no record.
func (p *Partition) RecordsByKey(key []byte, from int64) iter.Seq2[Record, error] {
	return p.engine.ByKey.Records(key, from)
}

// FollowKey is [Partition.RecordsByKey], but waits for more, as [Partition.Follow] does.
// [Newest] means the end as it is when FollowKey is called. It passes over other keys'
// records as they come, so a truncation among those is [ErrTruncated] too.
func (p *Partition) FollowKey(ctx context.Context, key []byte, from int64) iter.Seq2[Record, error] {
	if from == Newest {
		_, from = p.Bounds()
	}
	return p.engine.ByKey.Follow(ctx, key, from)
}

// AppendIfLatest is [Partition.Append] on the condition that the newest record
// with key is at offset latest, or that there is none if that is [NoRecord].
// Otherwise it stores nothing, and returns a [*ConflictError] whose Latest is the
// true offset. Appends that are still waiting for their sync count, and appends
// to other keys share their syncs as usual. It needs [Config.KeyIndex].
func (p *Partition) AppendIfLatest(key []byte, latest int64, recs ...Record) (first int64, err error) {
	return p.inner.AppendWith(func(w *partition.Writable) (int64, error) { return w.AppendIfLatest(key, latest, recs) })
}
