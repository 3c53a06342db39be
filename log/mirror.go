package log

import (
	"fmt"
	"io"
	"slices"

	"github.com/furrow/furrow/internal/engine/inflow"
	"github.com/furrow/furrow/segment/batch"
)

// AppendBatches makes the partition a mirror of another. It reads what that one's
// [Partition.CopyTo] sends, until r ends, and stores each batch at its own offsets as
// it arrives, as durably as the sync mode says. Each is checked and decoded first.
//
// It returns the partition's next offset, also with an error; after a restart,
// [Partition.Append] without records gives the same. To resume, have the source send
// from one before that: batches that the mirror has already are compared and passed
// over, which is how a source that has been truncated or replaced is found out.
//
// A source that has diverged, that has an older [Store.Epoch] than the last batch
// here, or that skips offsets is [ErrConflict]. Gaps are kept in a topic with
// [Config.Compact], and a new partition starts wherever the source does. Damage is
// [ErrCorrupt], and a stream that ends inside a batch [io.ErrUnexpectedEOF].
func (p *Partition) AppendBatches(r io.Reader) (next int64, err error) {
	if r == nil {
		next, _ = p.engine.Next()
		return next, fmt.Errorf("%v: %w: the reader is nil", p.engine, ErrInvalid)
	}
	stream := inflow.New(r)
	for next, err = p.engine.Next(); err == nil; {
		batches, stopped := stream.Next()
		if len(batches) > 0 {
			err = p.mirror(batches, next == 0)
		}
		next, _ = p.engine.Next()
		if err != nil || stopped == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
			break
		} else if stopped != nil {
			err = fmt.Errorf("%v: %w", p.engine, stopped)
		}
	}
	return next, err
}

func (p *Partition) mirror(batches []batch.Batch, unused bool) error {
	if base := batches[0].BaseOffset(); unused && base > 0 {
		err := p.cut(func(clamp func(int64) error) error { return p.engine.Begin(base, clamp) })
		if err != nil {
			return err
		}
	}
	// A partition that has lost its state file is searched for open transactions only
	// in a store that is known to have had some.
	if slices.ContainsFunc(batches, batch.Batch.IsTransactional) {
		if err := p.store.needState(); err != nil {
			return fmt.Errorf("%v: %w", p.engine, err)
		}
	}
	store := func() error { return p.store.keeper.BetweenRounds(func() error { return p.engine.Mirror(batches) }) }
	return p.store.env.Space.Retry(store(), nil, store)
}
