package consumer

import "time"

// dispatcher decides which worker gets which lane, and wakes it. It is guarded by the
// engine's lock, except that the list of workers never changes.
type dispatcher struct {
	*timedLock
	batch   BatchLimits
	weights map[string]int
	workers []*worker

	classes map[string]int // by topic
	shared  queue          // lanes that any worker may take
	idle    []*worker      // may list some that have since been woken
	balance balance
}

func newDispatcher(lock *timedLock, opts Options) dispatcher {
	d := dispatcher{timedLock: lock, batch: opts.Batch, weights: opts.Weights, classes: map[string]int{}}
	for id := range opts.Workers {
		w := &worker{id: id, wake: newSignal()}
		w.own.owner = w
		w.at.Store(recalled)
		d.workers = append(d.workers, w)
	}
	if opts.Order == ByKey {
		d.balance = newBalance(opts.Workers)
	}
	return d
}

func (d *dispatcher) enqueue(l *lane) {
	q := &d.shared
	// Under weights, a worker that happened to own few keys of a topic would give its time
	// to others.
	owned := l.keyed && len(d.weights) == 0
	if owned {
		q = &d.workers[d.balance.slices.owner(l.hash)].own
	}
	q.add(l)
	if owned {
		d.wakeWorkerFor(q)
		d.balance.watch()
	}
}

// isReady reports whether a worker should take from q now. If it is only too early,
// one is woken when the time has come.
func (d *dispatcher) isReady(q *queue) bool {
	limits := d.batch
	if q.load.records == 0 || limits.Wait == 0 || q.load.records >= limits.Records || q.load.bytes >= limits.Bytes {
		return q.load.records > 0
	}
	oldest := q.oldest().head
	due := oldest.read.arrived + limits.Wait
	if oldest.retry != nil || due <= d.now {
		return true
	}
	d.setAlarm(&q.alarm, due, func() { d.wakeWorkerFor(q) })
	return false
}

// wakeWorkerFor wakes a worker for q, if it needs one and one is idle.
func (d *dispatcher) wakeWorkerFor(q *queue) {
	if w := q.owner; w != nil {
		if w.idle && d.isReady(q) {
			d.wakeWorker(w)
		}
		return
	}
	for len(d.idle) > 0 && d.isReady(q) {
		w := d.idle[len(d.idle)-1]
		d.idle = d.idle[:len(d.idle)-1]
		w.listed = false
		if w.idle {
			d.wakeWorker(w)
			return
		}
	}
}

func (d *dispatcher) wakeWorker(w *worker) {
	w.idle, w.busySince = false, d.now
	w.wake.notify()
}

// markIdle has w woken when there is work for it.
func (d *dispatcher) markIdle(w *worker) {
	w.idle = true
	if !w.listed {
		w.listed = true
		d.idle = append(d.idle, w)
	}
}

// charge notes how long w has taken over some tasks.
func (d *dispatcher) charge(w *worker, tasks []*task, took time.Duration) {
	d.balance.measure(tasks, took)
	if len(d.weights) > 0 {
		s := tasks[0].read.stream
		w.shares.charge(s.class, s.weight, max(took, time.Duration(len(tasks))))
	}
}

func (d *dispatcher) stopAlarms() {
	d.shared.alarm.stop()
	for _, w := range d.workers {
		w.own.alarm.stop()
	}
}
