// Package inflow reads a stream of batches from a source that is not trusted.
package inflow

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/furrow/furrow/internal/engine/repack"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// gather is about how many bytes one call returns at most.
const gather = 1 << 20

// Stream is not safe for concurrent use.
type Stream struct {
	from     *bufio.Reader
	buffer   bytes.Buffer
	decoder  batch.Decoder
	position int64 // in the stream
	next     int64 // the offset after the last batch
	last     int   // where that batch is in buffer, if that holds it
}

// New returns a stream that reads from r.
func New(r io.Reader) *Stream { return &Stream{from: bufio.NewReaderSize(r, gather)} }

// Next returns the batches that have arrived, checked and valid until the next
// call, and with them what stopped it: io.EOF at the end. It waits only for the
// first batch.
func (s *Stream) Next() (batches []batch.Batch, err error) {
	s.buffer.Reset()
	for err == nil && (s.buffer.Len() == 0 || s.buffer.Len() < gather && s.hasWholeBatch()) {
		before := s.buffer.Len()
		if err = s.read(); err != nil {
			s.buffer.Truncate(min(before, s.buffer.Len()))
		}
	}
	if err != nil && err != io.EOF { //nolint:errorlint // only a bare io.EOF is the end
		err = fmt.Errorf("at byte %d of the stream: %w", s.position, err)
	}
	for rest := batch.Batch(s.buffer.Bytes()); len(rest) > 0; rest = rest[rest.Size():] {
		batches = append(batches, rest[:rest.Size():rest.Size()])
	}
	return batches, err
}

func (s *Stream) hasWholeBatch() bool {
	if s.from.Buffered() < batch.HeaderSize {
		return false
	}
	header, _ := s.from.Peek(batch.HeaderSize) // it is there
	return batch.Batch(header).Size() <= int64(s.from.Buffered())
}

// read adds a batch to the buffer, which grows only as its bytes really come.
func (s *Stream) read() error {
	header, err := s.from.Peek(batch.HeaderSize)
	if len(header) > 0 && errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	const largest = batch.MaxSize + batch.MaxSize/4 // compression can add to a batch
	size, start := batch.Batch(header).Size(), s.buffer.Len()
	if !batch.Batch(header).Plausible() || size > largest {
		return fmt.Errorf("%w: no batch starts here", logerr.ErrCorrupt)
	}
	if _, err := io.CopyN(&s.buffer, s.from, size); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	b := batch.Batch(s.buffer.Bytes()[start:])
	if err := s.check(b, s.buffer.Bytes()[min(s.last, start):start]); err != nil {
		return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
	}
	s.position, s.next, s.last = s.position+size, b.NextOffset(), start
	return nil
}

// takesIn reports whether the source may have made b of the previous batch and others since
// it sent that one. If an earlier call has returned that, the mirror compares them.
func (s *Stream) takesIn(b, previous batch.Batch) bool {
	if b.NextOffset() <= s.next || !repack.MayBePack(b) {
		return false
	}
	return len(previous) == 0 || b.BaseOffset() <= previous.BaseOffset() && repack.Agree(b, previous)
}

func (s *Stream) check(b, previous batch.Batch) error {
	if err := b.Check(); err != nil {
		return err
	}
	if b.BaseOffset() < s.next && !s.takesIn(b, previous) {
		// The checksum leaves the offset out, so the batch before may be the wrong one.
		s.buffer.Reset()
		return fmt.Errorf("%w: it follows one that ends at %d", logerr.ErrCorrupt, s.next)
	}
	s.decoder.Recycle()
	var rec batch.Record
	err := s.decoder.Reset(b)
	for err == nil && s.decoder.More() {
		err = s.decoder.Next(&rec)
	}
	return err
}
