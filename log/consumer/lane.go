package consumer

import "time"

// lane is tasks that must run in order, and have not started. It is in a queue
// whenever its first may start. All of it is guarded by the engine's lock.
type lane struct {
	stream    *stream
	hash      uint64 // of the key, if keyed
	keyed     bool
	unordered bool // its tasks need no order, so it stays queued while some run

	head, tail *task
	load       load
	running    int // tasks taken from it and not yet finished or requeued

	queue *queue
	rank  int64       // under which it is queued
	delay *time.Timer // set while its head waits for a retry
}

// load is an amount of tasks.
type load struct {
	records int
	bytes   int64
}

func (l *load) add(records int, bytes int64) {
	l.records += records
	l.bytes += bytes
}

func (l *lane) add(t *task) {
	t.lane = l
	if l.head == nil {
		l.head = t
	} else {
		l.tail.next = t
	}
	l.tail = t
	l.load.add(1, int64(t.size))
	q := l.queue
	if q == nil {
		l.schedule()
		return
	}
	q.load.add(1, int64(t.size))
	if q.owner != nil {
		l.stream.engine.wakeWorkerFor(q)
	}
}

// pop takes the first task of a lane that is in no queue.
func (l *lane) pop() *task {
	t := l.head
	l.head, t.next = t.next, nil
	if l.head == nil {
		l.tail = nil
	}
	l.load.add(-1, -int64(t.size))
	return t
}

// restore makes t the first task again. The caller schedules the lane.
func (l *lane) restore(t *task) {
	l.unschedule()
	if l.head == nil {
		l.tail = t
	}
	t.lane, t.next, l.head = l, l.head, t
	l.load.add(1, int64(t.size))
}

// replace puts tasks' copies in their places.
func (l *lane) replace(copies map[*task]*task) {
	for link := &l.head; *link != nil; link = &l.tail.next {
		if t := copies[*link]; t != nil {
			*link = t
		}
		l.tail = *link
	}
}

// unschedule undoes schedule.
func (l *lane) unschedule() {
	if l.queue != nil {
		l.queue.remove(l)
	}
	if l.delay != nil {
		l.delay.Stop()
		l.delay = nil
		l.stream.delayed--
	}
}

// schedule queues the lane if its first task may start, or arranges for that.
func (l *lane) schedule() {
	s := l.stream
	switch {
	case l.queue != nil || l.delay != nil || s.halted || l.running > 0 && !l.unordered:
	case l.head == nil:
		if l.keyed {
			delete(s.keys, l.hash)
		}
	case l.head.retry != nil && s.engine.opts.retries() && time.Until(l.head.retry.Due) > 0:
		s.engine.postpone(l)
	default:
		s.engine.enqueue(l)
	}
}

// postpone queues l when the retry of its first task is due.
func (e *engine) postpone(l *lane) {
	s := l.stream
	// A stored time is further off than any delay if the clock has been set back.
	wait := min(time.Until(l.head.retry.Due), e.opts.Retry.MaxDelay)
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		e.lock()
		defer e.unlock()
		if l.delay == timer {
			l.unschedule()
			e.enqueue(l)
		}
	})
	l.delay = timer
	s.delayed++
	s.room.notify() // for awaitFinished
}
