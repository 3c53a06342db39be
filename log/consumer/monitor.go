package consumer

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// Monitor shows the windows and the totals of the calls of [Run] that have it in their options.
// The zero Monitor is ready, and it is safe for concurrent use.
type Monitor struct {
	mu      sync.Mutex // guards the rest
	engines []*engine
	topics  map[string]*counters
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

	// Waiting is how many more records wait as offsets alone, under [Window.Waiting].
	// Delayed counts those of them too that wait for their next attempt.
	Waiting int

	// Age is how long ago the time of the record at Offset is, or zero if there is none.
	Age time.Duration

	// Full is set while fetching waits for records to finish. If Offset stands
	// still too, that record is what holds the partition up.
	Full bool
}

// Stats returns the partitions that are being consumed, by topic and id.
func (m *Monitor) Stats() []Stats {
	m.mu.Lock()
	engines := slices.Clone(m.engines)
	m.mu.Unlock()
	var all []Stats
	for _, e := range engines {
		stats, parked := e.stats()
		for i, l := range parked {
			// A record that cannot be read any more has no age. Run reports why.
			if rec, _ := (&rereader{lease: l}).find(stats[i].Offset); rec != nil {
				stats[i].Age = ageOf(rec)
			}
		}
		all = append(all, stats...)
	}
	slices.SortFunc(all, func(a, b Stats) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

// stats also returns, by their index, the leases whose oldest record has been parked,
// and must be read for its age.
func (e *engine) stats() (all []Stats, parked map[int]*lease) {
	e.lock()
	defer e.unlock()
	parked = map[int]*lease{}
	for s := range e.streams {
		stats := Stats{
			Topic: s.topic, Partition: s.partition, Offset: s.offset(), Fetched: s.reached,
			Records: int(s.records.used), Running: s.running, Delayed: len(s.delayed), Bytes: s.bytes.used,
			Waiting: s.parking.count, Full: s.records.waits || s.bytes.waits || s.held.waits,
		}
		if t := s.first(); t != nil && t.record.Offset == stats.Offset {
			stats.Age = ageOf(t.record)
		} else if stats.Offset < s.reached {
			parked[len(all)] = s.lease.(*lease)
		}
		all = append(all, stats)
	}
	return all, parked
}

func ageOf(rec *log.Record) time.Duration {
	if rec.Time.IsZero() {
		return 0
	}
	return max(time.Since(rec.Time), 0)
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
