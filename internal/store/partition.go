package store

import (
	"fmt"
	"io"
	"slices"

	"github.com/furrow/furrow/internal/engine/inflow"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/segment/batch"
)

// Partition is a partition's engine, and those of its operations that need the rest of
// the store. It is safe for concurrent use.
type Partition struct {
	Topic  string
	ID     int
	Engine *partition.Partition
	Handle Handle

	store *Store
}

// Append is the engine's, and makes room in a full store.
func (p *Partition) Append(cond partition.Condition, recs []batch.Record) (first int64, err error) {
	first, err = p.Engine.Append(cond, recs)
	if err != nil {
		return p.retry(err, func() (int64, error) { return p.Engine.Append(cond, recs) })
	}
	return first, nil
}

// AppendOnce is the engine's, and makes room in a full store.
func (p *Partition) AppendOnce(producer, sequence int64, recs []batch.Record) (first int64, err error) {
	first, err = p.Engine.AppendOnce(producer, sequence, recs)
	if err != nil {
		return p.retry(err, func() (int64, error) { return p.Engine.AppendOnce(producer, sequence, recs) })
	}
	return first, nil
}

// AppendIfLatest is the engine's, and makes room in a full store.
func (p *Partition) AppendIfLatest(key []byte, latest int64, recs []batch.Record) (first int64, err error) {
	first, err = p.Engine.AppendIfLatest(key, latest, recs)
	if err != nil {
		return p.retry(err, func() (int64, error) { return p.Engine.AppendIfLatest(key, latest, recs) })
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
func (p *Partition) TruncateAfter(offset int64) error {
	return p.truncate(func(clamp func(int64) error) error { return p.Engine.TruncateAfter(offset, clamp) })
}

// Reset empties the partition, which goes on at offset next.
func (p *Partition) Reset(next int64) error {
	err := p.truncate(func(clamp func(int64) error) error { return p.Engine.Reset(next, clamp) })
	if err != nil {
		return err
	}
	// The start may have fallen. One that only rises can wait for Close to reach Kafka's checkpoint.
	p.store.Topics.checkpointStarts()
	return nil
}

// truncate runs a truncation, whose clamp takes the groups back to the new end.
func (p *Partition) truncate(do func(clamp func(end int64) error) error) error {
	if p.store.keeper == nil {
		return do(nil) // which says that the store is read-only
	}
	return p.store.keeper.Cut(p.Engine, do)
}

// AbortTransaction durably aborts a producer's open transaction in this partition.
func (p *Partition) AbortTransaction(producer int64) error {
	if p.store.keeper == nil {
		return p.Engine.Abort(producer) // which says that the store is read-only
	}
	return p.store.keeper.BetweenRounds(func() error { return p.Engine.Abort(producer) })
}

// Mirror stores the batches that r holds at their own offsets, and returns the next offset.
func (p *Partition) Mirror(r io.Reader) (next int64, err error) {
	stream := inflow.New(r)
	for next, err = p.Engine.Next(); err == nil; {
		batches, stopped := stream.Next()
		if len(batches) > 0 {
			err = p.mirror(batches, next == 0)
		}
		next, _ = p.Engine.Next()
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
		err := p.truncate(func(clamp func(int64) error) error { return p.Engine.Begin(base, clamp) })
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
	write := func() error { return p.store.keeper.BetweenRounds(func() error { return p.Engine.Mirror(batches) }) }
	return p.store.env.Space.Retry(write(), nil, write)
}
