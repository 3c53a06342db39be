package compact

import (
	"bufio"
	"fmt"
	"io"
	"math"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Output writes the segment that replaces a group.
type Output struct {
	w    *bufio.Writer
	size int64

	// emptied is the header of the last batch, if nothing is left of that. It is
	// written only at the very end, so that the new segment covers every offset
	// of the old ones: that is how recovery knows which it replaces.
	emptied []byte
}

// NewOutput returns an Output that writes to w.
func NewOutput(w io.Writer) *Output { return &Output{w: bufio.NewWriterSize(w, 256<<10)} }

// Add takes the next batch, as [Pass.Filter] left it.
func (o *Output) Add(b batch.Batch) error {
	if b.Count() == 0 {
		o.emptied = append(o.emptied[:0], b...)
		return nil
	}
	return o.Write(b)
}

// Write takes the next batch, and keeps it even if it has no record.
func (o *Output) Write(b batch.Batch) error {
	o.emptied = o.emptied[:0]
	// Delete horizons, or another compressor, can make the batches larger than they were.
	o.size += int64(len(b))
	if o.size > math.MaxInt32-batch.HeaderSize {
		return fmt.Errorf("%w: a compacted segment would reach 2 GiB; lower SegmentBytes", logerr.ErrTooLarge)
	}
	_, err := o.w.Write(b)
	return err
}

// Finish writes what is left.
func (o *Output) Finish() error {
	if _, err := o.w.Write(o.emptied); err != nil {
		return err
	}
	return o.w.Flush()
}
