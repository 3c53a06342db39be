package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/log"
)

// reload is the first records of a lane's backlog, on their way back into the lane.
type reload struct {
	lane    *lane
	offsets []int64
	done    int          // how many of the offsets have been looked up
	records []log.Record // those of them that still exist
	bytes   int64
}

// wantReload has the reloader refill a lane.
func (l *lane) wantReload() {
	if p := &l.stream.parking; !l.backlog.listed {
		l.backlog.listed = true
		p.wanted = append(p.wanted, l)
		p.wake.notify()
	}
}

// reloadLoop reads parked records again as their turn comes, until the stream halts or
// a read fails.
func (s *stream) reloadLoop() {
	e := s.engine
	r := rereader{lease: s.lease.(*lease), onMissed: s.onMissed}
	for s.ctx.Err() == nil {
		reloads, room := e.takeReloads(s)
		if len(reloads) == 0 {
			r.rest(s.ctx, s.parking.wake)
			continue
		}
		err := r.fill(reloads, room, e.window.bytes.limit/e.window.reloadParts)
		switch {
		case errors.Is(err, log.ErrTruncated):
			s.cancel()
		case err != nil:
			e.fail(err)
		default:
			e.admitReloads(s, reloads)
		}
	}
}

// takeReloads returns what s is to read again now, and how many bytes that may take. A stream
// that has no reload may always have one lane's.
func (e *engine) takeReloads(s *stream) (reloads []*reload, bytes int64) {
	e.lock()
	defer e.unlock()
	p := &s.parking
	records, bytes := e.window.roomForReloads()
	if p.reloaded.oldest == nil {
		records, bytes = max(records, 1), max(bytes, 1)
	}
	least := max(e.opts.Batch.Records, 1)
	most := max(int(e.window.records.limit/e.window.reloadParts), least)
	for records > 0 && bytes > 0 && len(p.wanted) > 0 {
		l := p.wanted[0]
		p.wanted[0], p.wanted = nil, p.wanted[1:]
		b := l.backlog
		b.listed = false
		if l.head != nil || l.delay != nil || b.isEmpty() {
			continue
		}
		// The step grows while the key succeeds, so a failure throws little away.
		b.step = min(max(2*b.step, least), most)
		r := &reload{lane: l}
		for _, item := range b.all()[:min(b.step, len(b.all()))] {
			r.offsets = append(r.offsets, item.offset)
		}
		reloads, records = append(reloads, r), records-len(r.offsets)
	}
	if len(reloads) == 0 && len(p.wanted) > 0 {
		e.window.reloaders[p.wake] = struct{}{}
	}
	return reloads, bytes
}

// fill looks the reloads' offsets up in one pass, until it has so many bytes in all, or for a lane.
func (r *rereader) fill(reloads []*reload, bytes, laneBytes int64) error {
	type lookup struct {
		offset int64
		reload *reload
	}
	var lookups []lookup
	for _, to := range reloads {
		for _, offset := range to.offsets {
			lookups = append(lookups, lookup{offset, to})
		}
	}
	slices.SortFunc(lookups, func(a, b lookup) int { return cmp.Compare(a.offset, b.offset) })
	for i := 0; i < len(lookups) && bytes > 0; i++ {
		offset, to := lookups[i].offset, lookups[i].reload
		if to.bytes > laneBytes {
			continue
		}
		rec, err := r.find(offset)
		if gone, ok := errors.AsType[*log.RangeError](err); ok && gone.Start > offset {
			next := offset + 1
			for n := i + 1; n < len(lookups) && lookups[n].offset == next && next < gone.Start; n++ {
				next++
			}
			err = r.skipMissed(offset, next)
		} else if err != nil {
			err = fmt.Errorf("reading offset %d again: %w", offset, err)
		}
		if err != nil {
			return cmp.Or(r.lease.claim.Err(), err)
		}
		to.done++
		if rec != nil {
			size := int64(sizeOf(rec))
			to.records = append(to.records, detach(*rec))
			to.bytes, bytes = to.bytes+size, bytes-size
		}
	}
	return r.lease.claim.Err() // after a truncation, the offsets are other records'
}

// admitReloads puts records back into their lanes.
func (e *engine) admitReloads(s *stream, reloads []*reload) {
	e.lock()
	defer e.unlock()
	for _, r := range reloads {
		l := r.lane
		// The lane may have changed during the read.
		current := len(l.backlog.all()) >= r.done && slices.EqualFunc(l.backlog.all()[:r.done], r.offsets[:r.done],
			func(p parked, offset int64) bool { return p.offset == offset })
		if current && l.delay == nil && !s.halted {
			l.unschedule()
			e.admitReload(r)
		}
		l.schedule()
	}
}

func (e *engine) admitReload(r *reload) {
	l, s := r.lane, r.lane.stream
	read := newRead(s, r.records, 0)
	read.reloaded, read.arrived = true, e.now-e.opts.Batch.Wait // they have waited already
	tasks := read.tasks
	for _, offset := range r.offsets[:r.done] {
		if len(tasks) == 0 || tasks[0].record.Offset != offset {
			l.dropParked(0) // compacted away, or missed and skipped
			continue
		}
		t := &tasks[0]
		tasks = tasks[1:]
		t.first, t.rank = offset, l.backlog.all()[0].rank
		t.retry = l.unpark(0)
		l.insert(t, nil)
	}
	if len(read.tasks) > 0 {
		e.window.addReloaded(read)
	}
}
