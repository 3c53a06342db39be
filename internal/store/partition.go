package store

import (
	"fmt"
	"io"
	"slices"

	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/inflow"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/segment/batch"
)

// Partition is a partition's engine, and those of its operations that need the rest of
// the store. It is safe for concurrent use.
type Partition struct {
	Topic  string
	ID     int
	Engine *partition.Partition
	Handle Handle

	store    *Store
	writable *partition.Writable // nil in a read-only store
}

func (p *Partition) attach(engine *partition.Partition) {
	p.Engine = engine
	p.writable, _ = engine.Writable()
}

// boundsAfterRemoval is Bounds, once any removal of records that is under way has ended.
func (p *Partition) boundsAfterRemoval() (start, end int64) {
	p.writable.Cleaner.AwaitRemoval()
	return p.Engine.Bounds()
}

// Change calls do with the partition, unless the store is read-only.
func (p *Partition) Change(do func(*partition.Writable) error) error {
	w, err := p.Engine.Writable()
	if err != nil {
		return err
	}
	return do(w)
}

// Sync makes all that was appended before the call durable.
func (p *Partition) Sync() error {
	return p.Change(func(w *partition.Writable) error { return w.Writer.Sync() })
}

// Append is the engine's, and makes room in a full store.
func (p *Partition) Append(cond writer.Condition, recs []batch.Record) (first int64, err error) {
	w, err := p.Engine.Writable()
	if err != nil {
		return -1, err
	}
	first, err = w.Append(cond, recs)
	if err != nil {
		return p.retry(err, func() (int64, error) { return w.Append(cond, recs) })
	}
	return first, nil
}

// AppendWith is Append for one of the engine's other appends.
func (p *Partition) AppendWith(appendTo func(*partition.Writable) (int64, error)) (first int64, err error) {
	w, err := p.Engine.Writable()
	if err != nil {
		return -1, err
	}
	first, err = appendTo(w)
	if err != nil {
		return p.retry(err, func() (int64, error) { return appendTo(w) })
	}
	return first, nil
}

// retry repeats an append that has failed with err, for as long as room can be made.
func (p *Partition) retry(err error, again func() (int64, error)) (first int64, _ error) {
	first = -1
	err = p.store.env.Space.Retry(err, nil, func() (err error) {
		first, err = again()
		return err
	})
	return first, err
}

// TruncateAfter makes offset+1 the end, and takes groups back to it.
func (p *Partition) TruncateAfter(offset int64) error { return p.truncate(cleaner.After(offset)) }

// Reset empties the partition, which goes on at offset next.
func (p *Partition) Reset(next int64) error {
	if err := p.truncate(cleaner.Reset(next)); err != nil {
		return err
	}
	// The start may have fallen. One that only rises can wait for Close to reach Kafka's checkpoint.
	p.store.Topics.checkpointStart(p)
	return nil
}

func (p *Partition) truncate(choose cleaner.Truncation) error {
	return p.Change(func(w *partition.Writable) error { return p.store.keeper.Truncate(w, choose) })
}

// AbortTransaction durably aborts a producer's open transaction in this partition.
func (p *Partition) AbortTransaction(producer int64) error {
	return p.Change(func(w *partition.Writable) error {
		return p.store.keeper.BetweenRounds(func(txn.NoRound) error { return w.Abort(producer) })
	})
}

// Next returns the offset that the next record gets.
func (p *Partition) Next() (next int64, err error) {
	err = p.Change(func(w *partition.Writable) error {
		_, next = w.Writer.Contents()
		return w.CheckOpen()
	})
	return next, err
}

// Mirror stores the batches that r holds at their own offsets, and returns the next offset.
func (p *Partition) Mirror(r io.Reader) (next int64, err error) {
	stream := inflow.New(r)
	for next, err = p.Next(); err == nil; {
		batches, stopped := stream.Next()
		if len(batches) > 0 {
			err = p.mirror(batches, next == 0)
		}
		next, _ = p.Next()
		if err != nil || stopped == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
			break
		} else if stopped != nil {
			err = fmt.Errorf("%v: %w", p.Engine, stopped)
		}
	}
	return next, err
}

func (p *Partition) mirror(batches []batch.Batch, unused bool) error {
	if base := batches[0].BaseOffset(); unused && base > 0 {
		err := p.truncate(cleaner.Begin(base))
		if err != nil {
			return err
		}
	}
	// A partition that has lost its state file is searched for open transactions only
	// in a store that is known to have had some.
	if slices.ContainsFunc(batches, batch.Batch.IsTransactional) {
		if err := p.store.Commits.ensureStateLog(); err != nil {
			return fmt.Errorf("%v: %w", p.Engine, err)
		}
	}
	write := func() error {
		return p.store.keeper.BetweenRounds(func(noRound txn.NoRound) error { return p.writable.Mirror(noRound, batches) })
	}
	return p.store.env.Space.Retry(write(), nil, write)
}
