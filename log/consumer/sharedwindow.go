package consumer

// sharedWindow counts what the streams of a Run hold against the limits of their [Window].
// It is guarded by the engine's lock, except for the limits, which never change.
type sharedWindow struct {
	records, bytes budget
	held           budget              // the records in the window or parked, of streams that can park
	reloaded       load                // the part of the window that has been read again
	reloaders      map[signal]struct{} // those that wait for it to shrink

	// reloadParts is how many lanes' reloads would fill the window. Those of all workers
	// take a quarter of it, so slow keys leave room for others to resume.
	reloadParts int64
}

func newSharedWindow(limits Window, workers int) sharedWindow {
	w := sharedWindow{reloaders: map[signal]struct{}{}, reloadParts: 4 * int64(workers)}
	w.records.limit = min(int64(limits.Records), noLimit)
	w.bytes.limit = min(limits.Bytes, noLimit)
	w.held.limit = w.records.limit + min(int64(limits.Waiting), noLimit)
	return w
}

// wakeOne wakes a stream for each limit that has room.
func (w *sharedWindow) wakeOne() {
	w.records.wakeOne()
	w.bytes.wakeOne()
	w.held.wakeOne()
}

// roomForReloads returns how much more may be read again. Reloads do not wait for the
// window, but take at most half as much as it holds.
func (w *sharedWindow) roomForReloads() (records int, bytes int64) {
	return int(w.records.limit/2) - w.reloaded.records, w.bytes.limit/2 - w.reloaded.bytes
}

// addReloaded counts a read of a reloader's.
func (w *sharedWindow) addReloaded(r *read) {
	s := r.stream
	s.parking.reloaded.addRead(r)
	w.records.take(&s.records, int64(len(r.tasks)))
	w.bytes.take(&s.bytes, r.memory)
	w.reloaded.add(len(r.tasks), r.memory)
}

// release gives the window back what n of a read's tasks have taken.
func (w *sharedWindow) release(r *read, n int, memory int64) {
	s := r.stream
	w.records.give(&s.records, int64(n))
	r.needed -= memory
	r.unfinished -= n
	switch {
	case r.unfinished == 0 && r.reloaded:
		w.dropReloaded(r)
		w.bytes.give(&s.bytes, r.memory)
	case r.unfinished == 0:
		s.drop(r)
		delete(s.sparse, r)
		w.bytes.give(&s.bytes, r.memory)
	case r.sparse() && !r.reloaded:
		s.sparse[r] = struct{}{}
	}
}

// dropReloaded forgets a read of a reloader's, which makes room for the next.
func (w *sharedWindow) dropReloaded(r *read) {
	r.stream.parking.reloaded.drop(r)
	w.reloaded.add(-len(r.tasks), -r.memory)
	for wake := range w.reloaders {
		wake.notify()
	}
	clear(w.reloaders)
}

// releaseAll gives s's part of the window to the others.
func (w *sharedWindow) releaseAll(s *stream) {
	w.records.give(&s.records, s.records.used)
	w.bytes.give(&s.bytes, s.bytes.used)
	w.held.give(&s.held, s.held.used)
	for s.parking.reloaded.oldest != nil {
		w.dropReloaded(s.parking.reloaded.oldest)
	}
}
