package log

import (
	"fmt"
	"io"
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
		next, _ = p.inner.Next()
		return next, fmt.Errorf("%v: %w: the reader is nil", p.engine, ErrInvalid)
	}
	return p.inner.Mirror(r)
}
