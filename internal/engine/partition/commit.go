package partition

import (
	"runtime"
	"slices"
	"sync"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/segment/batch"
)

// request is an append that is encoded and waits for its turn.
type request struct {
	batch batch.Batch
	cond  Condition
	now   int64

	priority space.Priority

	// An idempotent append has a sequence, and may turn out to be stored already.
	sequenced, stored bool
	sequence          int64

	// woken is not a channel, because one made inside a testing/synctest bubble
	// could not be used again outside it.
	woken sync.WaitGroup
	leads bool // when woken: lead the next group; otherwise first and err are set
	first int64
	err   error
}

var requests = sync.Pool{New: func() any { return new(request) }}

func borrowRequest() *request { return requests.Get().(*request) }

func (r *request) release() {
	const largestKept = 4 << 20
	r.err, r.sequenced, r.stored = nil, false, false
	if cap(r.batch) > largestKept {
		r.batch = nil
	}
	requests.Put(r)
}

// commitQueue groups the appends that must reach the disk before they return.
// There is no timer: those that gather during one sync share the next write
// and sync, which the first of them carries out.
type commitQueue struct {
	mu      sync.Mutex
	waiting []*request
	led     bool

	// The leader's.
	group []*request
	crowd bool // the last group had company

	buffer []byte // guarded by the append lock
}

// commit appends r's batch and returns once it is on disk.
func (p *Partition) commit(r *request) (int64, error) {
	q := &p.commits
	q.mu.Lock()
	q.waiting = append(q.waiting, r)
	follows := q.led
	q.led, r.leads = true, !follows
	if follows {
		r.woken.Add(1)
	}
	q.mu.Unlock()
	if follows {
		r.woken.Wait()
	}
	if r.leads {
		p.lead(r)
	}
	if r.err != nil {
		return -1, r.err
	}
	return r.first, nil
}

func (p *Partition) lead(own *request) {
	q := &p.commits
	if q.crowd {
		runtime.Gosched() // lets the last group's appenders come back in time for this one
	}
	q.mu.Lock()
	q.group, q.waiting = q.waiting, q.group[:0]
	q.mu.Unlock()
	q.crowd = len(q.group) > 1

	p.mu.Lock()
	p.writeForSync(q.group)
	written := p.next
	p.mu.Unlock()
	err := p.syncTo(written)

	for _, r := range q.group {
		if r.err == nil {
			r.err = err
		}
		if r != own {
			r.woken.Done()
		}
	}
	q.mu.Lock()
	q.led = len(q.waiting) > 0
	if q.led {
		q.waiting[0].leads = true
		q.waiting[0].woken.Done()
	}
	q.mu.Unlock()
}

// writeForSync is writeGroup for a caller that syncs next.
func (p *Partition) writeForSync(group []*request) {
	before := p.appendedBytes
	p.writeGroup(group)
	if p.appendedBytes > before && p.writer != nil && p.usable() == nil {
		p.writer.ZeroAhead(p.appendedBytes - before)
	}
}

// writeGroup writes the group's batches with as few system calls as the
// segments allow.
func (p *Partition) writeGroup(group []*request) {
	for len(group) > 0 {
		n, err := p.writeRun(group)
		if err != nil {
			// The requests after one that failed were judged as if it had not.
			for _, r := range group[:n] {
				r.err = err
			}
		}
		group = group[n:]
	}
}

// writeRun handles as many requests as make one write, and returns how many.
func (p *Partition) writeRun(group []*request) (int, error) {
	const mostGathered = 256 << 10 // beyond this, copying costs more than a system call
	if err := p.usable(); err != nil {
		return len(group), err
	}
	q := &p.commits
	var run []byte
	var priority space.Priority
	next, n := p.next, 0
	for ; n < len(group); n++ {
		r := group[n]
		count := r.batch.NextOffset() - r.batch.BaseOffset()
		if r.sequenced {
			// Its producer's sequence moves only once the run is written.
			if slices.ContainsFunc(group[:n], func(o *request) bool { return o.batch.ProducerID() == r.batch.ProducerID() }) {
				break
			}
			r.first, r.stored, r.err = p.checkSequence(r)
			if r.stored || r.err != nil {
				continue
			}
		}
		r.err = p.check(r.cond, next, count)
		if r.err != nil {
			continue
		}
		fits := p.fits(len(run), len(r.batch), next+count)
		if run != nil && (!fits || len(run)+len(r.batch) > mostGathered || r.priority != priority) {
			break
		}
		if !fits {
			r.err = p.makeRoom(r.batch)
			if r.err != nil {
				continue
			}
		}
		r.batch.SetBaseOffset(next)
		switch {
		case run == nil:
			run, priority, q.buffer = r.batch, r.priority, q.buffer[:0]
		case len(q.buffer) == 0:
			q.buffer = append(q.buffer, run...)
			fallthrough
		default:
			q.buffer = append(q.buffer, r.batch...)
			run = q.buffer
		}
		r.first, next = next, next+count
	}
	if run == nil {
		return n, nil
	}
	position := p.writer.Size()
	if err := p.writer.Write(run, priority); err != nil {
		return n, p.writeFailed(err)
	}
	for _, r := range group[:n] {
		if r.err == nil && !r.stored {
			p.written(position, r.batch, r.now)
			position += int64(len(r.batch))
		}
	}
	p.next = next
	return n, nil
}
