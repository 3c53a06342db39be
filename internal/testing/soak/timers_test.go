package soak

import (
	"slices"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

// newTimer returns a record that is due soon, or at times in a later life.
func (w *worker) newTimer() item {
	it := w.newItem(w.rng, anyPart(w.rng))
	if topic, err := w.store.Topic(it.Part.topic()); w.ok(err) {
		it.Part = partOf(topic.Name(), topic.PartitionFor([]byte(it.Key)).ID())
	}
	wait := upTo(w.rng, pick(w.rng, 100*time.Millisecond, 500*time.Millisecond, 5*time.Second))
	it.Due = time.Now().Add(wait).Truncate(time.Millisecond) // as precise as a record's time
	return it
}

func (it item) entry(name string) schedule.Entry {
	return schedule.Entry{ID: name, At: it.Due, Topic: it.Part.topic(), Record: it.record()}
}

// setTimers adds timers, and replaces or cancels recent ones, which may be just arriving.
func (w *worker) setTimers() {
	type timer struct {
		name string
		id   recordID
	}
	var recent []timer
	for w.rest(pace) {
		it := w.newTimer()
		req, name := request{Kind: addTimer, Items: []item{it}}, it.ID.String()
		if len(recent) > 8 {
			i := w.rng.IntN(len(recent))
			old := recent[i]
			recent = slices.Delete(recent, i, i+1)
			switch w.rng.IntN(4) {
			case 0:
				w.cancel(old.name, old.id)
				continue
			case 1:
				req.Kind, req.Withdraws, name = replaceTimer, old.id, old.name
			}
		}
		op := w.begin(req)
		if w.end(op, nil, w.scheduler.Add(it.entry(name)), log.ErrFull) {
			recent = append(recent, timer{name, it.ID})
		}
	}
}

func (w *worker) cancel(name string, id recordID) {
	op := w.begin(request{Kind: cancelTimer, Withdraws: id})
	err := w.scheduler.Cancel(name)
	if isAny(err, log.ErrNotFound) {
		w.endAs(op, tooLate)
		return
	}
	w.end(op, nil, err, log.ErrFull)
}

func (w *worker) deliverTimers() { w.ok(w.scheduler.Run(w.ctx)) }
