package consumer

import (
	"time"

	"github.com/furrow/furrow/log"
)

// Under Window.Waiting, a lane that cannot go on is parked: its tasks leave the window,
// and their offsets go into its backlog. So do those of the key's later records, until
// the reloader has read them all again.

// parkEvery is how often a full window is searched for slow keys.
const parkEvery = 2 * time.Millisecond

// parking is a stream's records that have left its window unfinished. It is guarded by
// the engine's lock.
type parking struct {
	offsets offsetSet                 // until they are finished, so also while reloaded
	retries map[int64]*log.RetryState // of those in backlogs
	count   int                       // of those in backlogs
	alarm   alarm                     // for slow keys

	wanted   []*lane // those that have run out of tasks, and have a backlog
	wake     signal  // for the reloader
	reloaded window  // the reads of the reloader, in no order of offsets
}

// canPark reports whether records may be parked. It would gain nothing where all of a
// partition's wait for one.
func (s *stream) canPark() bool {
	return s.engine.opts.Window.Waiting > 0 && s.claim != nil && s.engine.opts.Order != ByPartition
}

// offset returns the offset below which all is finished.
func (s *stream) offset() int64 { return s.parking.offsets.lowest(s.window.offset()) }

// park moves all of the lane's tasks to the front of its backlog.
func (l *lane) park() {
	if l.backlog == nil {
		l.backlog = new(backlog)
	}
	items := make([]parked, 0, l.load.records)
	for l.head != nil {
		items = append(items, l.stream.park(l.pop()))
	}
	l.backlog.pushFront(items)
	l.backlog.step = 0
}

// park lets go of a task that is in no lane's list.
func (s *stream) park(t *task) parked {
	p, offset := &s.parking, t.record.Offset
	if !t.read.reloaded {
		p.offsets.add(offset)
		if t.first < offset {
			s.changes.noteFinished(log.OffsetRange{First: t.first, Next: offset})
		}
	}
	if t.retry != nil {
		p.retries[offset] = t.retry
	}
	p.count++
	t.done = true
	s.engine.window.release(t.read, 1, t.memory())
	return parked{offset, t.rank}
}

// unpark takes the ith record out of the lane's backlog, and returns its retry, if any.
func (l *lane) unpark(i int) *log.RetryState {
	p, offset := &l.stream.parking, l.backlog.all()[i].offset
	l.backlog.remove(i)
	p.count--
	retry := p.retries[offset]
	delete(p.retries, offset)
	return retry
}

// dropParked finishes the ith record of the lane's backlog without handling it. The
// caller schedules the lane.
func (l *lane) dropParked(i int) {
	s, offset := l.stream, l.backlog.all()[i].offset
	l.unpark(i)
	s.parking.offsets.remove(offset)
	s.forgetRetry(offset)
	s.changes.noteFinished(log.OffsetRange{First: offset, Next: offset + 1})
	s.engine.window.held.give(&s.held, 1)
	s.markDirty()
}

// watchSlowKeys is called when the window may have filled up behind a key that is running.
func (s *stream) watchSlowKeys() {
	if (s.records.waits || s.bytes.waits) && !s.parking.alarm.set && s.canPark() {
		s.engine.setAlarm(&s.parking.alarm, s.engine.now+parkEvery, s.parkSlowKeys)
	}
}

// parkSlowKeys parks the running lanes that have more than their part of the window, if
// a worker has nothing to do meanwhile.
func (s *stream) parkSlowKeys() {
	e := s.engine
	var idle bool
	var slow []*lane
	parts := 2 * int64(len(e.dispatcher.workers))
	for _, w := range e.dispatcher.workers {
		idle = idle || w.idle
		for _, t := range w.turn {
			l := t.lane
			large := int64(l.load.records) > s.records.used/parts || l.load.bytes > s.bytes.used/parts
			if l.stream == s && l.keyed && large {
				slow = append(slow, l)
			}
		}
	}
	if idle && !s.halted {
		for _, l := range slow {
			l.park()
		}
	}
}
