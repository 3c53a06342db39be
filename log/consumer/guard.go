package consumer

import "slices"

// guard is what a worker holds for its turn under Retry.CountCrashes. Every turn passes
// its store's gate, and that of a suspect alone, so that no other record can be the
// cause of a crash during its attempt.
type guard struct {
	gate    *gate // nil unless it must be left
	waiter  *gateWaiter
	alone   *task     // the suspect
	watched []*stream // those whose notes list the turn's records
	crashed bool      // the turn only counts an attempt that an earlier process made
}

// guardTurn makes sure that a crash during w's turn would tell what it can, and reports
// whether the turn may begin. If not, it has been taken back. It may give up the engine's
// lock meanwhile, but does not before there has been a crash.
func (e *engine) guardTurn(w *worker) bool {
	g, first := &w.guard, w.turn[0]
	suspect := first.isSuspect()
	g.crashed = suspect && first.hasCrashed()
	if g.crashed {
		return true
	}
	g.gate = first.read.stream.lease.(*lease).member.coordinator.gate
	g.waiter = g.gate.enter(suspect)
	ok := g.waiter == nil
	if !ok {
		e.unlock()
		ok = g.waiter.await(first.read.stream.ctx)
		e.lock()
	}
	if ok {
		w.noteTurn(suspect)
		ok = e.storeNotes(g)
	}
	if ok && !slices.ContainsFunc(w.turn, (*task).isWithdrawn) {
		return true
	}
	e.unguardTurn(w, false)
	requeue(w.turn)
	w.dropTurn()
	return false
}

// isWithdrawn reports whether a task that a worker has taken may no longer begin.
func (t *task) isWithdrawn() bool {
	s := t.read.stream
	return s.ctx.Err() != nil || s.control.paused.Load() || t.isDiscarded()
}

func (w *worker) noteTurn(suspect bool) {
	g := &w.guard
	if suspect {
		t := w.turn[0]
		s := t.read.stream
		g.alone, g.watched = t, []*stream{s}
		s.note.Crashes.Alone[t.record.Offset] = soleAttempt{t.attempt(), checksum(t.record)}
		s.note.version++
		return
	}
	for _, t := range w.turn {
		if s := t.read.stream; t.isWatched() {
			if s.crashes.watched[w] == nil {
				g.watched = append(g.watched, s)
			}
			s.crashes.watched[w] = append(s.crashes.watched[w], t.record.Offset)
		}
	}
	for _, s := range g.watched {
		s.note.Crashes.WatchTurns--
		s.note.version++
	}
}

// storeNotes gives up the engine's lock if there are any.
func (e *engine) storeNotes(g *guard) (stored bool) {
	if len(g.watched) == 0 {
		return true
	}
	e.unlock()
	defer e.lock()
	for _, s := range g.watched {
		if !s.mustStoreNote() {
			return false
		}
	}
	return true
}

// unguardTurn undoes guardTurn, once the process has survived the call, or there was none. It may
// give up the engine's lock.
func (e *engine) unguardTurn(w *worker, called bool) {
	g := &w.guard
	for _, s := range g.watched {
		delete(s.crashes.watched, w)
	}
	if t := g.alone; t != nil {
		s := t.read.stream
		delete(s.note.Crashes.Alone, t.record.Offset)
		if called {
			delete(s.crashes.suspects, t.record.Offset)
		}
		s.note.version++
		e.storeNotes(g) // before any other record can cause a crash; a failure stops the stream
	}
	if g.gate != nil {
		g.gate.leave(g.waiter)
	}
	*g = guard{}
}
