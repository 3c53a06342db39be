package log

import (
	"iter"

	"github.com/furrow/furrow/internal/engine/partition"
)

// NoRecord is, for [Partition.AppendIfLatest], the offset of a key that has no
// record.
const NoRecord int64 = -1

// Latest returns the newest record with key, which may be a tombstone. If there is
// none, the error is [ErrNotFound] and the Offset [NoRecord]. With [Config.KeyIndex] it
// costs a few times what a Get does. Without it, or in a read-only store, it scans
// backward.
func (p *Partition) Latest(key []byte) (Record, error) {
	rec, err := p.engine.Latest(key)
	if err != nil {
		rec.Offset = NoRecord
	}
	return rec, err
}

// History yields the records with key, newest first, at the cost of a
// [Partition.Latest] for each batch that has any. An error is the last thing that
// it yields.
func (p *Partition) History(key []byte) iter.Seq2[Record, error] { return p.engine.History(key) }

// AppendIfLatest is [Partition.Append] on the condition that the newest record
// with key is at offset latest, or that there is none if that is [NoRecord].
// Otherwise it stores nothing, and returns a [*ConflictError] whose Latest is the
// true offset. Appends that are still waiting for their sync count, and appends
// to other keys share their syncs as usual. It needs [Config.KeyIndex].
func (p *Partition) AppendIfLatest(key []byte, latest int64, recs ...Record) (first int64, err error) {
	return p.inner.AppendWith(func(w *partition.Writable) (int64, error) { return w.AppendIfLatest(key, latest, recs) })
}
