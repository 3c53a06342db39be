package segfile

// tryEvict closes the segment's files, unless they are in use or have been read
// since the last call. The pool calls it with its own lock held, which is against
// the lock order, so it must neither wait for a lock nor call the pool.
func (s *Segment) tryEvict() bool {
	used := s.log.used.Swap(false)
	if used {
		return false
	}
	if !s.indexMu.TryLock() {
		return false
	}
	defer s.indexMu.Unlock()
	closed := s.log.tryEvict()
	if !closed {
		return false
	}
	s.index.release()
	if s.index != nil && !s.index.attached && s.index.inHeap() {
		s.index = nil // or the heap would grow with the log
	}
	return true
}

// unlockIndex unlocks indexMu. The pool may have failed to evict the segment while
// that was held, so it gets another try.
func (s *Segment) unlockIndex() {
	s.indexMu.Unlock()
	s.dir.Pool.evictExcess()
}

// Retired reports whether the segment has been deleted or replaced. If so, any
// error from it means only that the partition's list must be asked again.
func (s *Segment) Retired() bool { return s.retired.Load() }

// Retire is Close for a segment that is no longer in its partition's list.
func (s *Segment) Retire() {
	s.retired.Store(true)
	s.Close()
}

// Close closes the segment's files for good. Later reads return ErrClosed.
func (s *Segment) Close() {
	// The log file comes first: it stops an index rebuild, which holds indexMu.
	s.log.close()

	s.indexMu.Lock()
	defer s.unlockIndex()
	s.index.release()
}
