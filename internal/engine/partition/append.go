package partition

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Append stores recs as one batch and returns the first one's offset.
func (p *Writable) Append(cond writer.Condition, recs []batch.Record) (int64, error) {
	if s := p.settings.Get(); !s.KeyIndex && !s.Compact {
		return p.Writer.Append(cond, recs)
	}
	return p.withKeys(recs, nil, func() (int64, error) { return p.Writer.Append(cond, recs) })
}

// withKeys checks recs, and calls store with their keys locked, and with the newest
// record of the key condition, unless that is nil, staying the newest.
func (p *Writable) withKeys(recs []batch.Record, condition []byte, store func() (int64, error)) (first int64, err error) {
	if err := p.checkRecords(recs); err != nil {
		return -1, err
	}
	if !p.settings.Get().KeyIndex {
		return store()
	}
	set := p.keys.Locks.NewSet()
	set.AddRecords(recs)
	if condition != nil {
		set.AddCondition(condition)
	}
	keyindex.WithLocks(func() { first, err = store() }, &set)
	return first, err
}

func (p *Writable) checkRecords(recs []batch.Record) error {
	if err := p.CheckOpen(); err != nil || !p.settings.Get().Compact {
		return err
	}
	for i := range recs {
		if recs[i].Key == nil {
			return p.Dir().Name(fmt.Errorf("%w: record %d has no key, and the topic is compacted", logerr.ErrInvalid, i))
		}
	}
	return nil
}

// AppendOnce appends recs, unless the producer has done so with this sequence.
func (p *Writable) AppendOnce(producer, sequence int64, recs []batch.Record) (int64, error) {
	return p.withKeys(recs, nil, func() (first int64, err error) {
		if producer < 0 || producer >= txn.FirstID || sequence < 0 || sequence >= txn.FirstID {
			return -1, p.Dir().Name(fmt.Errorf("%w: the producer is %d and the sequence %d, and each must be from 0 to below 2^62",
				logerr.ErrInvalid, producer, sequence))
		}
		r, err := p.Writer.NewRequest(writer.Condition{}, recs)
		if err != nil {
			return -1, err
		}
		r.SetSequence(producer, sequence)
		first = -1
		err = p.producers.WhileLoaded(func() (err error) {
			first, err = p.Writer.Submit(r)
			return err
		})
		return first, err
	})
}

// AppendIfLatest appends recs if the newest record with key is at offset latest, which is
// -1 for there being none.
func (p *Writable) AppendIfLatest(key []byte, latest int64, recs []batch.Record) (int64, error) {
	return p.withKeys(recs, key, func() (int64, error) {
		if err := p.checkConditionKey(key); err != nil {
			return -1, err
		}
		if err := p.checkLatest(key, latest); err != nil {
			return -1, err
		}
		return p.Writer.Append(writer.Condition{}, recs)
	})
}

func (p *Writable) checkConditionKey(key []byte) error {
	if !p.settings.Get().KeyIndex || key == nil {
		return p.Dir().Name(fmt.Errorf("%w: AppendIfLatest needs a key, and a topic with KeyIndex", logerr.ErrInvalid))
	}
	return nil
}

// checkLatest needs the key locked as a condition.
func (p *Writable) checkLatest(key []byte, latest int64) error {
	if p.FirstUndecided() != txn.MaxOffset {
		if blocking := p.txns.Blocking(); len(blocking) > 0 {
			if err := p.Writer.Check(); err != nil {
				return err
			}
			return p.Dir().Name(fmt.Errorf("%w: the newest record of a key is unknown while the transaction at offset %d is open",
				logerr.ErrInvalid, blocking[0].First))
		}
	}
	found, err := p.ByKey.Latest(key)
	if errors.Is(err, logerr.ErrNotFound) {
		found.Offset, err = -1, nil
	}
	if err != nil || found.Offset == latest {
		return err
	}
	return &logerr.ConflictError{
		Topic: p.Dir().Topic, Partition: p.Dir().Partition, Key: append([]byte{}, key...),
		Expected: latest, Latest: found.Offset, Next: p.End(),
	}
}
