package producers

import (
	"slices"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment"
)

// The file is saved once a load would have this much of the log to read. That grows with
// the table, so that saving stays a small part of what is written.
const (
	minUnsavedBytes         = 4 << 20
	unsavedBytesPerProducer = 2 << 10
)

// IsBehind reports whether idempotent appends are on disk that the file does not cover.
// It does no I/O, and may be called with any of the partition's locks held.
func (p *Producers) IsBehind() bool {
	return p.loaded.Load() && p.saved.Load() < min(p.txns.Marks().SequencedBelow, p.view.Durable())
}

// SaveIfDue saves the sequences if the file is far behind, which spares the first
// idempotent append after a crash some reading, no more.
func (p *Producers) SaveIfDue() error {
	_, err := p.ifLoaded(func() error {
		if !p.IsBehind() || !p.isDue() {
			return nil
		}
		return p.save(txn.MaxOffset)
	})
	return err
}

// isDue needs the sequences loaded.
func (p *Producers) isDue() bool {
	var count int64
	p.writer.WithSequences(func(s *txn.Sequences, _ int64) { count = int64(s.Len()) })
	return hasBytesAfter(p.view, p.saved.Load(), max(minUnsavedBytes, count*unsavedBytesPerProducer))
}

// hasBytesAfter reports whether the log has about that many bytes from an offset on.
func hasBytesAfter(v *view.View, offset, bytes int64) bool {
	first := v.SegmentOf(offset)
	for _, seg := range slices.Backward(v.Segments()) {
		if seg.Base < first.Base {
			break
		}
		span, _ := seg.Span() // a missing segment has no bytes
		bytes -= span.End
	}
	if bytes > 0 {
		return false
	}
	var scan segment.Scanner
	err := first.Seek(&scan, offset)
	return err != nil || bytes+scan.Position <= 0
}
