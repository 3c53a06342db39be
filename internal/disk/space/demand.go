package space

import (
	"fmt"
	"math"
	"sync"

	"github.com/furrow/furrow/log/logerr"
)

// producerBytes is about what a producer takes in its file.
const producerBytes = 128

// demand is the room that essential writes are expected to need, where that grows with
// the store. It is safe for concurrent use.
type demand struct {
	mu         sync.Mutex // guards the rest
	stateBytes int64
	producers  map[string]producerCount // by directory
	all        int                      // the sum of their expected counts
	unsaved    int                      // by how much those exceed the saved ones
	expecting  map[int]int              // how many directories expect each count
}

// producerCount is how many producers a partition may have before it next reports, and
// how many are in its file.
type producerCount struct{ expected, saved int }

// total includes a second copy of the largest file of producers, for replacing it.
func (d *demand) total() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	largest := 0
	for count := range d.expecting {
		largest = max(largest, count)
	}
	return d.stateBytes + int64(d.unsaved+largest)*producerBytes
}

// setState reports whether the figure has changed, which it seldom does.
func (d *demand) setState(bytes int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if bytes <= d.stateBytes && bytes >= d.stateBytes/4 {
		return false
	}
	d.stateBytes = bytes + bytes/2
	return true
}

// setProducers needs mu.
func (d *demand) setProducers(dir string, count producerCount) {
	if d.producers == nil {
		d.producers, d.expecting = map[string]producerCount{}, map[int]int{}
	}
	d.tally(d.producers[dir], -1)
	d.tally(count, 1)
	d.producers[dir] = count
	if count == (producerCount{}) {
		delete(d.producers, dir)
	}
}

// tally adds a directory's count to the sums, or with a sign of -1 takes it out. It needs mu.
func (d *demand) tally(count producerCount, sign int) {
	d.all += sign * count.expected
	d.unsaved += sign * max(count.expected-count.saved, 0)
	d.expecting[count.expected] += sign
	if d.expecting[count.expected] == 0 {
		delete(d.expecting, count.expected)
	}
}

func (d *demand) resetProducers(dir string, count producerCount) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed = d.producers[dir] != count
	d.setProducers(dir, count)
	return changed
}

// growProducers expects a few more than count, as far as the limit on all of them allows.
func (d *demand) growProducers(dir string, count, limit int) (changed, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.producers[dir]
	if count <= known.expected {
		return false, true
	}
	known.expected = min(count+count/8, limit-(d.all-known.expected))
	if known.expected < count {
		return false, false
	}
	d.setProducers(dir, known)
	return true, true
}

func (d *demand) isCrowded(dir string, count, crowd int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return count > d.producers[dir].expected && d.all >= crowd
}

// ExpectState keeps room for rewriting groups' progress of that size: for what is written
// between two snapshots, and for the next snapshot.
func (s *Space) ExpectState(bytes int64) {
	if s.demand.setState(3 * bytes) {
		s.resize()
	}
}

// SetProducers says how many idempotent producers the partition in dir has, and how many
// its file. They must be saved before any of its segments can be deleted.
func (s *Space) SetProducers(dir string, count, saved int) {
	if s.demand.resetProducers(dir, producerCount{count, saved}) {
		s.resize()
	}
}

// AdmitProducers keeps room for the partition in dir to have that many. Under a cap, all
// of a store's may take an eighth of it.
func (s *Space) AdmitProducers(dir string, count int) error {
	limit := s.maxProducers()
	changed, ok := s.demand.growProducers(dir, count, limit)
	if !ok {
		return fmt.Errorf("%w: a store with a MaxBytes of %d keeps at most %d producers; use fewer ids, or raise that",
			logerr.ErrTooLarge, s.config.MaxBytes, limit)
	}
	if changed {
		s.resize()
	}
	return nil
}

func (s *Space) maxProducers() int {
	if s.IsCapped() {
		return int(min(s.config.MaxBytes/8/producerBytes, math.MaxInt32))
	}
	return math.MaxInt32
}

// IsCrowded reports whether the partition in dir should forget producers rather than have that many:
// it has no room for them yet, and the store has 100,000, or half of what its cap allows.
func (s *Space) IsCrowded(dir string, count int) bool {
	return s.demand.isCrowded(dir, count, min(s.maxProducers()/2, 100_000))
}

// expected returns how much more room essential writes need than is included anyway.
func (s *Space) expected(included int64) int64 { return max(s.demand.total()-included, 0) }

func (s *Space) resize() {
	if s.ledger != nil {
		s.ledger.setExtra(s.expected(s.config.MaxBytes / 64))
	}
	for _, r := range *s.reserves.Load() {
		r.resize()
	}
}
