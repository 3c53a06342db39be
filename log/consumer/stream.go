package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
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

	class, weight int
	counters      *counters
	note          noteKeeper

	changed, failed, drained signal // for serve
	room                     signal // for fetch

	// Guarded by the engine's lock.
	window
	changes              changes
	sparse               map[*read]struct{} // the reads that are worth shrinking
	parking              parking
	control              control
	crashes              *crashWatch // nil without Retry.CountCrashes
	records, bytes, held account
	lane                 lane             // for the records that are not ordered by key
	keys                 map[uint64]*lane // by hash, while the key has unfinished records
	running              int              // tasks in turns
	delayed              map[int64]*lane  // those that wait for a retry, by its offset
	shrinkAlarm          alarm            // set while reads may be worth shrinking
	dirty                bool             // there is something to commit
	halted               bool             // no more of its tasks may start
}

func (e *engine) newStream(l Lease) *stream {
	topic, _ := l.Partition()
	s := &stream{
		cursor: newCursor(l, e.opts.OnMissed), engine: e, keys: map[uint64]*lane{}, sparse: map[*read]struct{}{},
		delayed: map[int64]*lane{}, counters: e.opts.Monitor.counters(topic),
		parking: parking{retries: map[int64]*log.RetryState{}, wake: newSignal()},
		changed: newSignal(), failed: newSignal(), drained: newSignal(), room: newSignal(),
	}
	s.ctx, s.cancel = context.WithCancel(e.ctx)
	s.reached = s.inherited.Offset
	s.changes = changes{enabled: s.claim != nil, reported: s.reached}
	s.records.wake, s.bytes.wake, s.held.wake = s.room, s.room, s.room
	e.lock()
	defer e.unlock()
	s.note.note = readNote(s.claim)
	if e.opts.Retry.CountCrashes {
		s.watchForCrashes()
	}
	if s.claim != nil {
		s.control.held, s.control.requests = map[*lane]struct{}{}, map[int64]request{}
		s.obey()
	}
	s.class, s.weight = e.dispatcher.classOf(topic)
	s.lane = lane{stream: s, unordered: e.order != ByPartition}
	e.streams[s] = struct{}{}
	return s
}

// serve owns the lease. It commits until the stream has halted and its running
// tasks have drained, and then commits once more and releases.
func (s *stream) serve() {
	e := s.engine
	var readers sync.WaitGroup
	readers.Go(s.fetch)
	if s.claim != nil {
		readers.Go(s.controlLoop)
	}
	if s.canPark() {
		readers.Go(s.reloadLoop)
	}
	var tick, soon <-chan time.Time
	revoked, stopped := s.lease.Revoked(), s.ctx.Done()
	for drained := false; !drained; {
		select {
		case <-revoked:
			revoked = nil
			s.cancel()
		case <-stopped:
			stopped = nil
			s.lockAndHalt()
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
	readers.Wait()
	e.commit(s)
	if s.crashes != nil {
		s.noteCleanStop()
	}
	e.removeStream(s)
	s.lease.Release()
}

// takeProgress returns what s has to commit, if anything has changed since the last call.
func (s *stream) takeProgress() (_ log.Progress, changed bool) {
	s.engine.lock()
	defer s.engine.unlock()
	if !s.dirty {
		return log.Progress{}, false
	}
	s.dirty = false
	if s.changes.enabled {
		return s.changes.take(&s.window, &s.parking.offsets), true
	}
	return s.progress(s.inherited), true
}

// commit stores s's progress. A failure halts s, and unless it is a truncation, stops Run.
func (e *engine) commit(s *stream) {
	progress, changed := s.takeProgress()
	if !changed {
		return
	}
	err := s.storeNote()
	if err == nil {
		err = s.lease.Commit(progress)
	}
	if err == nil {
		return
	}
	e.lock()
	defer e.unlock()
	s.halt()
	s.changes.putBack(progress)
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

func (s *stream) lockAndHalt() {
	s.engine.lock()
	defer s.engine.unlock()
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
	s.engine.recallAll()
	for l := range s.lanes {
		l.unschedule()
	}
	if s.running == 0 {
		s.drained.notify()
	}
}

// lanes yields those that may be queued or delayed, some of them several times.
func (s *stream) lanes(yield func(*lane) bool) {
	for _, w := range [...]*window{&s.window, &s.parking.reloaded} {
		for t := range w.unfinished {
			if t.lane != nil && !yield(t.lane) {
				return
			}
		}
	}
	for _, l := range s.delayed {
		if !yield(l) {
			return
		}
	}
}

// removeStream undoes newStream.
func (e *engine) removeStream(s *stream) {
	e.lock()
	defer e.unlock()
	delete(e.streams, s)
	s.shrinkAlarm.stop()
	e.window.releaseAll(s)
	s.parking.alarm.stop()
	s.window, s.parking, s.sparse, s.keys, s.lane = window{}, parking{}, nil, nil, lane{} // a budget may still list the stream
}
