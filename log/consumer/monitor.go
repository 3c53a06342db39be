package consumer

import (
	"cmp"
	"slices"
	"sync"
)

// Monitor shows the windows of the calls of [Run] that have it in their options.
// The zero Monitor is ready, and it is safe for concurrent use.
type Monitor struct {
	mu      sync.Mutex // guards engines
	engines []*engine
}

// Stats is one partition's part of a [Window] at one moment. It marshals to JSON.
type Stats struct {
	Topic     string
	Partition int

	// Offset is that of the oldest unfinished record, or Fetched if there is none.
	// Fetched is how far the partition has been read.
	Offset, Fetched int64

	// Records and Bytes are what counts against the window. Of the Records, Running
	// are with a worker, and Delayed wait for the time of their next attempt.
	Records, Running, Delayed int
	Bytes                     int64

	// Full is set while fetching waits for records to finish. If Offset stands
	// still too, that record is what holds the partition up.
	Full bool
}

// Stats returns the partitions that are being consumed, by topic and id.
func (m *Monitor) Stats() []Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []Stats
	for _, e := range m.engines {
		all = append(all, e.stats()...)
	}
	slices.SortFunc(all, func(a, b Stats) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

func (e *engine) stats() (all []Stats) {
	e.lock()
	defer e.unlock()
	for s := range e.streams {
		all = append(all, Stats{
			Topic: s.topic, Partition: s.partition, Offset: s.window.offset(), Fetched: s.reached,
			Records: int(s.records.used), Running: s.running, Delayed: s.delayed, Bytes: s.bytes.used,
			Full: s.records.waits || s.bytes.waits,
		})
	}
	return all
}

func (m *Monitor) watch(e *engine) (forget func()) {
	if m == nil {
		return func() {}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.engines = append(m.engines, e)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.engines = slices.DeleteFunc(m.engines, func(other *engine) bool { return other == e })
	}
}
