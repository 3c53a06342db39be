package consumer

// lane is tasks that must run in order, and have not started. It is in a queue
// whenever its first may start. All of it is guarded by the engine's lock.
type lane struct {
	stream    *stream
	hash      uint64 // of the key, if keyed
	keyed     bool
	unordered bool // its tasks need no order, so it stays queued while some run

	head, tail *task
	load       load
	backlog    *backlog // nil unless it has been parked
	running    int      // tasks taken from it and not yet finished or requeued

	queue *queue
	rank  int64  // under which it is queued
	delay *delay // set while its first record waits for a retry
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
	if !l.backlog.isEmpty() {
		t.lane = l
		l.backlog.pushBack(l.stream.park(t))
		return
	}
	l.insert(t, nil)
	q := l.queue
	if q == nil {
		l.schedule()
		return
	}
	q.load.add(1, int64(t.size))
	if q.owner != nil {
		l.stream.engine.dispatcher.wakeWorkerFor(q)
	}
}

// pop takes the first task of a lane that is in no queue.
func (l *lane) pop() *task {
	t := l.head
	l.link(nil, t.next)
	t.next = nil
	l.load.add(-1, -int64(t.size))
	return t
}

// link makes two tasks neighbours. Nil stands for an end of the lane.
func (l *lane) link(prev, next *task) {
	if prev == nil {
		l.head = next
	} else {
		prev.next = next
	}
	if next == nil {
		l.tail = prev
	} else {
		next.prev = prev
	}
}

// insert puts t before next, or last if that is nil.
func (l *lane) insert(t, next *task) {
	prev := l.tail
	if next != nil {
		prev = next.prev
	}
	t.lane = l
	l.link(prev, t)
	l.link(t, next)
	l.load.add(1, int64(t.size))
}

// restore puts t back in the order of ranks, so that the oldest record goes first even in
// an unordered lane: in a full store, it may be the only one that can finish. The search
// starts at later, a task of a higher rank, if that is in the lane. The caller schedules
// the lane.
func (l *lane) restore(t, later *task) {
	l.unschedule()
	next := l.head
	if later != nil && later.lane == l {
		next = later
	}
	for next != nil && next.prev != nil && next.prev.rank > t.rank {
		next = next.prev
	}
	for next != nil && next.rank < t.rank {
		next = next.next
	}
	l.insert(t, next)
}
