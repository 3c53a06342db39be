package segfile

import (
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment/batch"
)

// The methods in this file are for the partition's appender, which calls all
// but Seal under its append lock.

// Attach brings the indexes up to date and makes the caller the one who extends
// them from now on.
func (s *Segment) Attach() error {
	s.indexMu.Lock()
	defer s.unlockIndex()
	if s.index == nil && s.size.Load() == 0 {
		s.index = s.emptyIndexes()
	} else if _, err := s.indexed(); err != nil {
		return err
	}
	s.index.attached = true
	s.index.builder.Interval = s.dir.IndexInterval.Load()
	return nil
}

// Appended indexes a batch that has been written at position, and lets
// readers see its bytes.
func (s *Segment) Appended(position int64, b batch.Batch) {
	x := s.index
	due := x.observe(position, b)
	if due {
		s.indexMu.Lock()
		x.addEntry(position, b)
		s.unlockIndex()
	}
	s.size.Store(position + int64(len(b)))
}

// PrepareSeal returns the seal for the attached segment as it stands, to be given to
// [Segment.Seal] once those bytes are on disk. Closing says that no more are
// expected.
func (s *Segment) PrepareSeal(next, arrival int64, closing bool) sidefile.Seal {
	s.indexMu.Lock()
	defer s.unlockIndex()
	x := s.index
	x.size, x.next, x.arrival = s.size.Load(), next, max(arrival, x.arrival)
	if closing {
		x.finish()
	}
	return x.seal()
}

// Seal saves the indexes with a seal from [Segment.PrepareSeal].
func (s *Segment) Seal(seal sidefile.Seal) {
	s.indexMu.Lock()
	defer s.unlockIndex()
	s.index.save(seal)
	if s.Limit() != 0 && seal.Size == s.size.Load() && seal.Next == s.Limit() {
		s.index.attached = false
	}
}

// Indexed reports whether the indexes have been used, and so may need a seal.
func (s *Segment) Indexed() bool {
	s.indexMu.Lock()
	defer s.unlockIndex()
	return s.index != nil
}
