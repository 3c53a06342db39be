package consumer

import (
	"context"
	"slices"
	"time"
)

const (
	// balanceEvery is how often the workers are compared while keys are queued.
	balanceEvery = 20 * time.Millisecond

	// samplesPerWorker is how many of the latest calls stand for the recent load.
	samplesPerWorker = 128

	// A worker is stalled when its turn has taken this many times the usual.
	stallFactor = 16
)

// balance is the measurements by which keys are moved between workers. It is
// guarded by the engine's lock.
type balance struct {
	slices   keySlices
	recent   []sample // a ring, once it is at its capacity
	oldest   int
	turnTime time.Duration // a moving average
	watching bool
	queued   signal
}

func newBalance(workers int) balance {
	b := balance{slices: evenSlices(workers), queued: newSignal()}
	if workers > 1 {
		b.recent = make([]sample, 0, min(samplesPerWorker*workers, 1<<16))
	}
	return b
}

// measure shares the time that a turn took among its keys.
func (b *balance) measure(tasks []*task, took time.Duration) {
	if b.recent == nil {
		return
	}
	if b.turnTime == 0 {
		b.turnTime = took
	}
	b.turnTime += (took - b.turnTime) / 16
	each := max(took/time.Duration(len(tasks)), 1)
	for _, t := range tasks {
		switch s := (sample{t.lane.hash, each}); {
		case !t.lane.keyed:
		case len(b.recent) < cap(b.recent):
			b.recent = append(b.recent, s)
		default:
			b.recent[b.oldest], b.oldest = s, (b.oldest+1)%len(b.recent)
		}
	}
}

func (b *balance) watch() {
	if !b.watching {
		b.watching = true
		b.queued.notify()
	}
}

// balanceLoop runs until ctx ends, and sleeps while no key is queued.
func (d *dispatcher) balanceLoop(ctx context.Context) {
	var tick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.balance.queued:
			tick = time.After(balanceEvery)
		case <-tick:
			d.rebalance()
		}
	}
}

func (d *dispatcher) rebalance() {
	d.lock()
	defer d.unlock()
	b := &d.balance
	// A move costs a warm cache. It pays only if one worker cannot keep up while
	// another has time to spare.
	var behind, spare bool
	b.watching = false
	for _, w := range d.workers {
		busy := !w.idle && d.now-w.busySince >= balanceEvery
		spare = spare || !busy
		if w.own.load.records > 0 {
			behind = behind || busy
			b.watch()
		}
	}
	stalled := d.stalled()
	if !behind || !spare && len(stalled) == 0 {
		return
	}
	samples, before := d.demand(), b.slices
	d.unlock()
	after := before.rebalance(len(d.workers), samples, stalled)
	d.lock()

	// A key that is running is in no queue. It follows when its turn has ended,
	// so its order holds across the move.
	b.slices = after
	var moved []*lane
	for _, w := range d.workers {
		w.own.each(func(l *lane) {
			if after.owner(l.hash) != w.id {
				moved = append(moved, l)
			}
		})
	}
	for _, l := range moved {
		l.unschedule()
		d.enqueue(l)
	}
}

// demand returns the keys' load: the time that they have lately taken, and the
// time that their queued records will take.
func (d *dispatcher) demand() []sample {
	samples := slices.Clone(d.balance.recent)
	var total time.Duration
	for _, s := range samples {
		total += s.load
	}
	usual := max(total/time.Duration(max(len(samples), 1)), 1)
	add := func(l *lane) {
		samples = append(samples, sample{l.hash, usual * time.Duration(l.load.records)})
	}
	running := map[*lane]bool{}
	for _, w := range d.workers {
		w.own.each(add)
		for _, t := range w.turn {
			if l := t.lane; l.keyed && l.head != nil && !running[l] {
				running[l] = true
				add(l)
			}
		}
	}
	return samples
}

// stalled returns the workers that are held up, each with the key that does it.
func (d *dispatcher) stalled() map[int]uint64 {
	stalled := map[int]uint64{}
	for _, w := range d.workers {
		if len(w.turn) > 0 && d.now-w.turnBegan >= max(balanceEvery, stallFactor*d.balance.turnTime) {
			stalled[w.id] = w.turn[0].lane.hash
		}
	}
	return stalled
}
