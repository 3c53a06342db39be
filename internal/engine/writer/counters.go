package writer

import (
	"sync/atomic"
	"time"
)

// syncCounters is safe for concurrent use.
type syncCounters struct{ count, total, longest atomic.Int64 }

func (s *syncCounters) add(took time.Duration) {
	s.count.Add(1)
	s.total.Add(int64(took))
	for {
		longest := s.longest.Load()
		if longest >= int64(took) || s.longest.CompareAndSwap(longest, int64(took)) {
			return
		}
	}
}

// CountSyncs returns the number of syncs since the store was opened, and their times.
func (w *Writer) CountSyncs() (count int64, total, longest time.Duration) {
	return w.syncs.count.Load(), time.Duration(w.syncs.total.Load()), time.Duration(w.syncs.longest.Load())
}

// CountAppends returns the number of batches since the store was opened, and their size.
func (w *Writer) CountAppends() (count, bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.appends, w.log.appendedBytes
}

// LastErr returns why the partition has failed, or its recovery point cannot be saved.
func (w *Writer) LastErr() error {
	if err := w.gate.failed(); err != nil {
		return err
	}
	if err := w.saveErr.Load(); err != nil {
		return *err
	}
	return nil
}
