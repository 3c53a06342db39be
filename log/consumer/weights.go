package consumer

import (
	"cmp"
	"time"
)

// Under Options.Weights each topic is a class, with lanes of its own in every queue.
// Without, all are in class 0. Each worker divides its own time among the classes, by
// start-time fair queueing: the next turn goes to the one that has had the least for its weight.

// timeShares is what a worker has given to each class, in time divided by weight.
type timeShares struct {
	given []float64
	clock float64 // what the class of the latest turn had been given before that
}

// start returns a class's place in line. One that has had no work has saved nothing up.
func (s *timeShares) start(class int) float64 {
	if class >= len(s.given) {
		return s.clock
	}
	return max(s.given[class], s.clock)
}

func (s *timeShares) charge(class, weight int, took time.Duration) {
	s.clock = s.start(class)
	for len(s.given) <= class {
		s.given = append(s.given, 0)
	}
	s.given[class] = s.clock + float64(took)/float64(weight)
}

// classOf returns a topic's class and weight.
func (d *dispatcher) classOf(topic string) (class, weight int) {
	if len(d.weights) == 0 {
		return 0, 1
	}
	class, known := d.classes[topic]
	if !known {
		class = len(d.classes)
		d.classes[topic] = class
	}
	return class, cmp.Or(d.weights[topic], 1)
}

// nextLane returns the lane with which w's next turn begins, or nil if there is none.
func (d *dispatcher) nextLane(w *worker) (next *lane) {
	for _, q := range [...]*queue{&w.own, &d.shared} {
		if !d.isReady(q) {
			continue
		}
		for class := range q.classes {
			if l := q.first(class); l != nil && (next == nil || w.shares.prefers(l, next)) {
				next = l
			}
		}
	}
	return next
}

func (s *timeShares) prefers(a, b *lane) bool {
	return cmp.Or(cmp.Compare(s.start(a.stream.class), s.start(b.stream.class)), cmp.Compare(a.rank, b.rank)) < 0
}
