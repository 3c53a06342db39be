package consumer

import "github.com/google/btree"

// queue is lanes whose first task may start. The oldest goes first, which keeps
// the committed offset moving and is fair to all partitions.
type queue struct {
	owner *worker // nil if any worker may take from it
	lanes *btree.BTreeG[*lane]
	load  load
	alarm alarm // for a batch that is not full
}

func newQueue(owner *worker) queue {
	const degree = 16
	return queue{owner: owner, lanes: btree.NewG(degree, func(a, b *lane) bool { return a.rank < b.rank })}
}

// first returns nil if the queue is empty.
func (q *queue) first() *lane {
	l, _ := q.lanes.Min()
	return l
}

func (q *queue) remove(l *lane) {
	q.lanes.Delete(l)
	q.load.add(-l.load.records, -l.load.bytes)
	l.queue = nil
}

func (e *engine) enqueue(l *lane) {
	q := &e.shared
	if l.keyed {
		q = &e.workers[e.balance.slices.owner(l.hash)].own
	}
	l.queue, l.rank = q, l.head.rank
	q.lanes.ReplaceOrInsert(l)
	q.load.add(l.load.records, l.load.bytes)
	if l.keyed {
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
	oldest := q.first().head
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
