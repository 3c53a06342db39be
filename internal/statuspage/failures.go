package statuspage

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log/consumer"
)

const maxFailures = 1024

// Failures remembers handlers' latest errors, which the store does not keep. The zero
// value is ready, and it is safe for concurrent use.
type Failures struct {
	mu   sync.Mutex // guards the rest
	ring []failure
	next int // in a full ring, the oldest
}

type failure struct {
	Group, Topic       string
	Partition, Attempt int
	Offset             int64
	Error              string
	At                 time.Time
}

// Add remembers an error of a group's handler, as text.
func (f *Failures) Add(group string, e *consumer.HandlerError) {
	text := name(fmt.Sprint(e.Err)) // fmt survives an Error method that panics
	added := failure{group, e.Topic, e.Partition, e.Attempt, e.Offset, text, time.Now()}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.ring) < maxFailures {
		f.ring = append(f.ring, added)
		return
	}
	f.ring[f.next] = added
	f.next = (f.next + 1) % maxFailures
}

// latest returns the errors, newest first. f may be nil.
func (f *Failures) latest() []failure {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	all := slices.Concat(f.ring[f.next:], f.ring[:f.next])
	slices.Reverse(all)
	return all
}
