package consumer

import (
	"time"

	"github.com/furrow/furrow/log"
)

// delay is a lane's wait for the retry of its first record.
type delay struct {
	timer *time.Timer
	retry *log.RetryState
}

// schedule queues the lane if its first record may start, or arranges for that.
func (l *lane) schedule() {
	s := l.stream
	if l.queue != nil || l.delay != nil || s.halted {
		return
	}
	busy := l.running > 0 && !l.unordered
	retry := l.firstRetry()
	waits := retry != nil && time.Until(retry.Due) > 0 && s.control.requests[retry.Offset] == 0
	switch {
	case l.head == nil && !l.backlog.isEmpty() && !waits:
		l.wantReload()
	case busy:
	case waits:
		s.engine.postpone(l, retry)
	case l.head != nil && s.control.paused.Load():
		s.control.held[l] = struct{}{}
	case l.head != nil:
		s.engine.dispatcher.enqueue(l)
	case l.keyed && s.keys[l.hash] == l:
		delete(s.keys, l.hash)
	}
}

// unschedule undoes schedule.
func (l *lane) unschedule() {
	if l.queue != nil {
		l.queue.remove(l)
	}
	if l.delay != nil {
		l.delay.timer.Stop()
		delete(l.stream.delayed, l.delay.retry.Offset)
		l.delay = nil
	}
}

// firstRetry returns the retry of the lane's first record, if it has one.
func (l *lane) firstRetry() *log.RetryState {
	switch {
	case l.head != nil:
		return l.head.retry
	case !l.backlog.isEmpty():
		return l.stream.parking.retries[l.backlog.all()[0].offset]
	}
	return nil
}

// postpone schedules l again when the retry of its first record is due.
func (e *engine) postpone(l *lane, retry *log.RetryState) {
	s := l.stream
	d := &delay{retry: retry}
	d.timer = time.AfterFunc(time.Until(retry.Due), func() {
		e.lock()
		defer e.unlock()
		if l.delay == d {
			l.hasten()
		}
	})
	l.delay, s.delayed[retry.Offset] = d, l
	s.room.notify() // for awaitFinished
	switch {
	case e.order != e.opts.Order:
		e.postponed = true
		e.dispatcher.wakeWorker(e.dispatcher.workers[0])
	case s.canPark():
		l.park()
	}
}

// hasten ends the lane's delay, whatever the wall clock says.
func (l *lane) hasten() {
	if now := time.Now(); now.Before(l.delay.retry.Due) {
		l.delay.retry.Due = now
	}
	l.unschedule()
	l.schedule()
}

// relaxOrder puts the order of the options in force, once a record has come to wait. It
// is called by the only worker, between turns.
func (e *engine) relaxOrder() {
	e.order, e.postponed = e.opts.Order, false
	for s := range e.streams {
		s.lane.unschedule()
		delete(s.control.held, &s.lane)
		t := s.lane.head
		s.lane = lane{stream: s, unordered: true}
		for t != nil {
			next := t.next
			s.laneFor(t).add(t)
			t = next
		}
	}
}
