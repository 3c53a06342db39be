package consumer

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// Totals is what has become of one topic's records, in all calls of [Run] that have had
// the [Monitor]. No figure ever falls. It marshals to JSON.
type Totals struct {
	Topic string

	// Handled counts the records that the handler has finished, and Dead those that
	// have become dead letters.
	Handled, Dead int64

	// Failed counts failed attempts, one for each record of a batch. A snooze is none.
	Failed int64

	// HandlerTime is the time spent in calls of the handler that have returned. That
	// of a batch is divided evenly among its records.
	HandlerTime time.Duration
}

// counters is a topic's Totals while they change.
type counters struct{ handled, dead, failed, handlerTime atomic.Int64 }

// Totals returns the topics that have been consumed, by name.
func (m *Monitor) Totals() []Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []Totals
	for _, topic := range slices.Sorted(maps.Keys(m.topics)) {
		c := m.topics[topic]
		all = append(all, Totals{topic, c.handled.Load(), c.dead.Load(), c.failed.Load(), time.Duration(c.handlerTime.Load())})
	}
	return all
}

// counters returns where to count a topic's records. With a nil Monitor nobody reads that.
func (m *Monitor) counters(topic string) *counters {
	if m == nil {
		return new(counters)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.topics == nil {
		m.topics = map[string]*counters{}
	}
	if m.topics[topic] == nil {
		m.topics[topic] = new(counters)
	}
	return m.topics[topic]
}

// countTime divides the time of some calls among their tasks.
func countTime(tasks []*task, took time.Duration) {
	for len(tasks) > 0 {
		c, n := tasks[0].read.stream.counters, 1
		for n < len(tasks) && tasks[n].read.stream.counters == c {
			n++
		}
		part := took / time.Duration(len(tasks)) * time.Duration(n)
		c.handlerTime.Add(int64(part))
		tasks, took = tasks[n:], took-part
	}
}
