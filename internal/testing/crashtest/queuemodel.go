package crashtest

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/furrow/furrow/log"
)

// endless is an offset, or a tick, that is never reached.
const endless = math.MaxInt64

// job is a record in a queue.
type job struct {
	id, partition int
	offset        int64
	began, acked  tick
}

func (j *job) String() string {
	return fmt.Sprintf("job %d, at offset %d of jobs-%d", j.id, j.offset, j.partition)
}

func jobID(rec log.Record) int { return int(binary.BigEndian.Uint32(rec.Value)) }

// removal is a call that may take away the jobs in a range of offsets.
type removal struct {
	partition int
	from, to  int64
	start     int64 // where it moves the partition's start, if it does
	ended     tick
}

// entry is a job in a group's books.
type entry struct {
	group string
	id    int
}

// queueModel is the model of a queue: which jobs each group must see, and has seen. It
// is safe for concurrent use.
type queueModel struct {
	mu       sync.Mutex
	clock    tick
	jobs     []*job // by id
	removals []*removal
	joined   map[string]tick
	seen     map[entry]tick
}

func (d *queueModel) note(change func(now tick)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.clock == 0 {
		d.joined, d.seen = map[string]tick{}, map[entry]tick{}
	}
	d.clock++
	change(d.clock)
}

func (d *queueModel) now() (t tick) {
	d.note(func(now tick) { t = now })
	return t
}

func (d *queueModel) newJob(partition, size int) (j *job, rec log.Record) {
	d.note(func(now tick) {
		j = &job{id: len(d.jobs), partition: partition, offset: -1, began: now}
		d.jobs = append(d.jobs, j)
	})
	rec.Value = make([]byte, size)
	binary.BigEndian.PutUint32(rec.Value, uint32(j.id))
	return j, rec
}

func (d *queueModel) stored(j *job, offset int64) {
	d.note(func(now tick) { j.offset, j.acked = offset, now })
}

func (d *queueModel) remove(r removal, call func() error) error {
	d.note(func(tick) { r.ended, d.removals = endless, append(d.removals, &r) })
	err := call()
	d.note(func(now tick) { r.ended = now })
	return err
}

func (d *queueModel) join(group string) {
	d.note(func(now tick) {
		if d.joined[group] == 0 {
			d.joined[group] = now
		}
	})
}

func (d *queueModel) see(group string, rec log.Record) {
	d.note(func(now tick) {
		if e := (entry{group, jobID(rec)}); d.seen[e] == 0 {
			d.seen[e] = now
		}
	})
}

func (d *queueModel) wasSeen(group string, id int) (seen bool) {
	d.note(func(tick) { seen = d.seen[entry{group, id}] != 0 })
	return seen
}

// mayMiss reports whether a call accounts for the offsets below next being gone.
// Retention does not, since it waits for every group.
func (d *queueModel) mayMiss(partition int, next int64) (may bool) {
	d.note(func(tick) {
		may = slices.ContainsFunc(d.removals, func(r *removal) bool { return r.partition == partition && r.start >= next })
	})
	return may
}

// rewind forgets the promises that were made after a crash. What the groups saw
// stays, since a commit of it may have reached the disk while that was copied.
func (d *queueModel) rewind(crashed tick) {
	d.note(func(tick) {
		maps.DeleteFunc(d.joined, func(_ string, at tick) bool { return at > crashed })
		for _, j := range d.jobs {
			if j.acked > crashed {
				j.acked = 0
			}
		}
		// Recovery may finish a truncation.
		for _, r := range d.removals {
			if r.ended > crashed {
				r.ended = d.clock
			}
		}
	})
}

// requiredJobs returns the jobs that a group at the end must have seen: those that are
// still kept, and those appended since it joined that no call may have removed.
func (d *queueModel) requiredJobs(group string, kept map[entry]int) (required []*job) {
	d.note(func(tick) {
		for _, j := range d.jobs {
			removable := slices.ContainsFunc(d.removals, func(r *removal) bool {
				return r.partition == j.partition && j.began < r.ended && r.from <= j.offset && j.offset < r.to
			})
			if kept[entry{id: j.id}] > 0 || j.acked != 0 && d.joined[group].before(j.began) && !removable {
				required = append(required, j)
			}
		}
	})
	return required
}
