package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/furrow/furrow/log"
)

// retryCommitDelay is how soon a failed attempt is committed: soon enough that a
// crash rarely forgets it, and late enough that many failures share a commit.
const retryCommitDelay = 10 * time.Millisecond

// stream is a leased partition within an engine.
type stream struct {
	cursor
	engine *engine
	ctx    context.Context // ends when the lease is to be given up
	cancel context.CancelFunc

	changed, failed, drained signal // for serve
	room                     signal // for fetch

	// Guarded by the engine's lock.
	window
	changes        changes
	sparse         map[*read]struct{} // the reads that are worth shrinking
	records, bytes account
	lane           lane             // for the records that are not ordered by key
	keys           map[uint64]*lane // by hash, while the key has unfinished records
	running        int              // tasks in turns
	delayed        int              // lanes that wait for a retry
	shrinkAlarm    alarm            // set while reads may be worth shrinking
	dirty          bool             // there is something to commit
	halted         bool             // no more of its tasks may start
}

func (e *engine) newStream(l Lease) *stream {
	s := &stream{
		cursor: newCursor(l, e.opts.OnMissed), engine: e, keys: map[uint64]*lane{}, sparse: map[*read]struct{}{},
		changed: newSignal(), failed: newSignal(), drained: newSignal(), room: newSignal(),
	}
	s.ctx, s.cancel = context.WithCancel(e.ctx)
	s.reached = s.inherited.Offset
	s.changes = changes{enabled: s.claim != nil, reported: s.reached}
	s.records.wake, s.bytes.wake = s.room, s.room
	e.lock()
	defer e.unlock()
	s.lane = lane{stream: s, unordered: e.order != ByPartition}
	e.streams[s] = struct{}{}
	return s
}

// serve owns the lease. It commits until the stream has halted and its running
// tasks have drained, and then commits once more and releases.
func (s *stream) serve() {
	e, fetched := s.engine, make(chan struct{})
	go func() {
		defer close(fetched)
		s.fetch()
	}()
	var tick, soon <-chan time.Time
	revoked, stopped := s.lease.Revoked(), s.ctx.Done()
	for drained := false; !drained; {
		select {
		case <-revoked:
			revoked = nil
			s.cancel()
		case <-stopped:
			stopped = nil
			e.haltStream(s)
		case <-s.changed:
			// All streams tick together, so that their commits share a sync.
			tick = time.After(e.opts.CommitEvery - time.Since(e.began)%e.opts.CommitEvery)
		case <-s.failed:
			if soon == nil {
				soon = time.After(retryCommitDelay)
			}
		case <-tick:
			e.commit(s)
		case <-soon:
			soon = nil
			e.commit(s)
		case <-s.drained:
			drained = true
		}
	}
	<-fetched
	e.commit(s)
	e.removeStream(s)
	s.lease.Release()
}

// takeProgress returns what s has to commit, if anything has changed since the last call.
func (e *engine) takeProgress(s *stream) (_ log.Progress, changed bool) {
	e.lock()
	defer e.unlock()
	if !s.dirty {
		return log.Progress{}, false
	}
	s.dirty = false
	if s.changes.enabled {
		return s.changes.take(&s.window), true
	}
	return s.progress(s.inherited), true
}

// commit stores s's progress. A failure halts s, and unless it is a truncation, stops Run.
func (e *engine) commit(s *stream) {
	progress, changed := e.takeProgress(s)
	if !changed {
		return
	}
	err := s.lease.Commit(progress)
	if err == nil {
		return
	}
	e.lock()
	defer e.unlock()
	s.halt()
	s.changes = changes{} // those that were taken are lost, so any further commit is whole
	if errors.Is(err, log.ErrTruncated) {
		return
	}
	s.dirty = true // the last commit tries again, as a full store may have room by then
	e.stop()
	if e.commitErr == nil {
		e.commitErr = fmt.Errorf("committing offset %d of %s-%d: %w", progress.Offset, s.topic, s.partition, err)
	}
}

func (s *stream) markDirty() {
	if !s.dirty {
		s.dirty = true
		s.changed.notify()
	}
}

func (e *engine) haltStream(s *stream) {
	e.lock()
	defer e.unlock()
	s.halt()
}

// halt takes back the tasks that have not started. They stay in the window, so
// they are committed as unfinished.
func (s *stream) halt() {
	if s.halted {
		return
	}
	s.halted = true
	s.cancel()
	for _, w := range s.engine.workers {
		s.engine.recall(w)
	}
	for t := range s.unfinished {
		if t.lane != nil {
			t.lane.unschedule()
		}
	}
	if s.running == 0 {
		s.drained.notify()
	}
}

// removeStream gives s's part of the window to the others.
func (e *engine) removeStream(s *stream) {
	e.lock()
	defer e.unlock()
	delete(e.streams, s)
	s.shrinkAlarm.stop()
	e.records.give(&s.records, s.records.used)
	e.bytes.give(&s.bytes, s.bytes.used)
	s.window, s.sparse, s.keys, s.lane = window{}, nil, nil, lane{} // a budget may still list the stream
}
