package consumer

import "github.com/google/btree"

// queue is lanes whose first task may start. The oldest goes first, which keeps
// the committed offset moving and is fair to all partitions.
type queue struct {
	owner   *worker                // nil if any worker may take from it
	classes []*btree.BTreeG[*lane] // by class, and then by rank
	load    load
	alarm   alarm // for a batch that is not full
}

// first returns a class's oldest lane, or nil if it has none.
func (q *queue) first(class int) *lane {
	l, _ := q.classes[class].Min()
	return l
}

// oldest returns nil if the queue is empty.
func (q *queue) oldest() (oldest *lane) {
	for class := range q.classes {
		if l := q.first(class); l != nil && (oldest == nil || l.rank < oldest.rank) {
			oldest = l
		}
	}
	return oldest
}

func (q *queue) each(visit func(*lane)) {
	for _, lanes := range q.classes {
		lanes.Ascend(func(l *lane) bool {
			visit(l)
			return true
		})
	}
}

func (q *queue) add(l *lane) {
	const degree = 16
	for len(q.classes) <= l.stream.class {
		q.classes = append(q.classes, btree.NewG(degree, func(a, b *lane) bool { return a.rank < b.rank }))
	}
	l.queue, l.rank = q, l.head.rank
	q.classes[l.stream.class].ReplaceOrInsert(l)
	q.load.add(l.load.records, l.load.bytes)
}

func (q *queue) remove(l *lane) {
	q.classes[l.stream.class].Delete(l)
	q.load.add(-l.load.records, -l.load.bytes)
	l.queue = nil
}

func (e *engine) enqueue(l *lane) {
	q := &e.shared
	// Under weights, a worker that happened to own few keys of a topic would give its time
	// to others.
	owned := l.keyed && len(e.opts.Weights) == 0
	if owned {
		q = &e.workers[e.balance.slices.owner(l.hash)].own
	}
	q.add(l)
	if owned {
		e.wakeWorkerFor(q)
		e.balance.watch()
	}
}

// isReady reports whether a worker should take from q now. If it is only too early,
// one is woken when the time has come.
func (e *engine) isReady(q *queue) bool {
	limits := e.opts.Batch
	if q.load.records == 0 || limits.Wait == 0 || q.load.records >= limits.Records || q.load.bytes >= limits.Bytes {
		return q.load.records > 0
	}
	oldest := q.oldest().head
	due := oldest.read.arrived + limits.Wait
	if oldest.retry != nil || due <= e.now {
		return true
	}
	e.setAlarm(&q.alarm, due, func() { e.wakeWorkerFor(q) })
	return false
}

// wakeWorkerFor wakes a worker for q, if it needs one and one is idle.
func (e *engine) wakeWorkerFor(q *queue) {
	if w := q.owner; w != nil {
		if w.idle && e.isReady(q) {
			e.wakeWorker(w)
		}
		return
	}
	for len(e.idle) > 0 && e.isReady(q) {
		w := e.idle[len(e.idle)-1]
		e.idle = e.idle[:len(e.idle)-1]
		w.listed = false
		if w.idle {
			e.wakeWorker(w)
			return
		}
	}
}

func (e *engine) wakeWorker(w *worker) {
	w.idle, w.busySince = false, e.now
	w.wake.notify()
}
