package partition

import (
	"slices"
	"time"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/segment/batch"
)

// Write is one append of a transaction, encoded.
type Write struct {
	To *Writable

	request writer.Request
	hashes  []uint64 // of its keys, which may be indexed by the time of the commit
	key     []byte   // if set, the newest record with this key must be at latest
	latest  int64
}

// NewWrite encodes an append of a transaction. It may have no records, and only a
// condition. With unlimited, only the format limits its size.
func (p *Writable) NewWrite(cond writer.Condition, recs []batch.Record, unlimited bool) (*Write, error) {
	if err := p.checkRecords(recs); err != nil {
		return nil, err
	}
	w := &Write{To: p, request: writer.Request{Cond: cond, Now: time.Now().UnixMilli()}}
	if len(recs) == 0 {
		return w, nil
	}
	encoding := p.Writer.Encoding()
	if unlimited {
		encoding.MaxSize = batch.MaxSize
	}
	b, err := encoding.Append(make([]byte, 0, writer.SizeHint(recs)), 0, w.request.Now, recs...)
	if err != nil {
		return nil, p.Dir().Name(err)
	}
	w.request.Batch = b
	for i := range recs {
		if recs[i].Key != nil {
			w.hashes = append(w.hashes, keyindex.Hash(recs[i].Key))
		}
	}
	return w, nil
}

// IfLatest makes w conditional as [Writable.AppendIfLatest] is.
func (w *Write) IfLatest(key []byte, latest int64) error {
	w.key, w.latest = slices.Clone(key), latest
	return w.To.checkConditionKey(key)
}

// Size returns the size of the batch.
func (w *Write) Size() int { return len(w.request.Batch) }

// Count returns the number of records.
func (w *Write) Count() int64 {
	if w.request.Batch == nil {
		return 0
	}
	return int64(w.request.Batch.Count())
}

// First returns the offset of the first record, once there are any and they are committed.
func (w *Write) First() int64 { return w.request.First }

// Err returns why w could not be stored.
func (w *Write) Err() error { return w.request.Err }

// Room returns about how many bytes writes add to the store, with their markers and
// their part of the indexes.
func Room(writes []*Write) (bytes int64) {
	const besides = 128
	for _, w := range writes {
		if w.Size() > 0 {
			bytes += int64(w.Size()) + besides
		}
	}
	return bytes
}

// Stamp makes writes one transaction, under an id that nothing has had before.
func Stamp(writes []*Write, id int64, priority space.Priority) {
	sequences := map[*Writable]int32{}
	for _, w := range writes {
		w.request.Err, w.request.Priority = nil, priority
		if w.request.Batch != nil {
			w.request.Batch.SetProducer(batch.Producer{ID: id, Sequence: sequences[w.To], Transactional: true})
			sequences[w.To] += int32(w.Count())
		}
	}
}
