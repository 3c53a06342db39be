package log

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/store"
)

// maxAppenders is how many partitions a producer appends to at once, so that
// their syncs overlap.
const maxAppenders = 16

// lane is a producer's queue for one partition. One appender at a time has it,
// which keeps the order.
type lane struct {
	to        *Partition
	batches   []*pendingBatch // the last one still takes records
	active    bool            // it is among the ready, or an appender has it
	lingering bool            // it is among the lingering
	failure   error           // what has stopped it; only its appender sets it
}

// laneSchedule says which lanes have work to do.
type laneSchedule struct {
	begun      int64 // the next batch's number
	dueBelow   int64 // batches with a lower number linger no more
	unfinished int

	ready, lingering []*lane
	timer            *time.Timer // ends the lingering
	appenders        int
}

// offer takes a record, unless it has to wait for room. It needs mu.
func (p *Producer) offer(out *outgoing, firstInLine bool) (taken bool, err error) {
	if p.closed {
		return false, p.errClosed()
	}
	l := p.lanes[out.to]
	if l == nil {
		l = &lane{to: out.to}
		p.lanes[out.to] = l
	}
	if l.failure != nil || !firstInLine || !p.buffer.fits(out) {
		return false, l.failure
	}
	if n := len(l.batches); n == 0 || l.batches[n-1].size+out.size > out.batchLimit {
		l.batches = append(l.batches, p.buffer.begin(p.schedule.begun))
		p.schedule.begun++
		p.schedule.unfinished++
		p.linger(l)
	}
	p.buffer.add(l.batches[len(l.batches)-1], out)
	p.activate(l)
	return true, nil
}

// linger sees to it that a lane's new batch becomes due in time. It needs mu.
func (p *Producer) linger(l *lane) {
	s := &p.schedule
	if p.opts.Linger == 0 {
		s.dueBelow = s.begun
		return
	}
	if !l.lingering {
		l.lingering, s.lingering = true, append(s.lingering, l)
	}
	if s.timer == nil {
		p.background.Add(1)
		s.timer = time.AfterFunc(p.opts.Linger, func() {
			defer p.background.Done()
			p.mu.Lock()
			defer p.mu.Unlock()
			p.endLinger()
		})
	}
}

// endLinger makes every batch due. It needs mu.
func (p *Producer) endLinger() {
	s := &p.schedule
	if s.timer != nil && s.timer.Stop() {
		p.background.Done()
	}
	s.timer, s.dueBelow = nil, s.begun
	for _, l := range s.lingering {
		l.lingering = false
		p.activate(l)
	}
	s.lingering = s.lingering[:0]
}

func (s *laneSchedule) due(l *lane) bool {
	return len(l.batches) > 1 || len(l.batches) == 1 && (l.batches[0].full || l.batches[0].number < s.dueBelow || l.failure != nil)
}

// activate finds an appender for a lane that has a batch due. It needs mu.
func (p *Producer) activate(l *lane) {
	s := &p.schedule
	if l.active || !s.due(l) {
		return
	}
	l.active, s.ready = true, append(s.ready, l)
	if s.appenders < maxAppenders {
		s.appenders++
		p.background.Go(p.appendReady)
	}
}

// appendReady is an appender. It serves the lanes in turn, a batch at a time, and
// ends when none is ready.
func (p *Producer) appendReady() {
	s := &p.schedule
	p.mu.Lock()
	for len(s.ready) > 0 {
		l := s.ready[0]
		b := l.batches[0]
		s.ready, l.batches = slices.Delete(s.ready, 0, 1), slices.Delete(l.batches, 0, 1)
		p.mu.Unlock()
		p.deliver(l, b.recs, b.done)
		p.mu.Lock()
		p.finish(b)
		l.active = s.due(l)
		if l.active {
			s.ready = append(s.ready, l)
		}
	}
	s.appenders--
	p.mu.Unlock()
}

// finish needs mu.
func (p *Producer) finish(b *pendingBatch) {
	p.schedule.unfinished--
	for _, wait := range p.flushes {
		if b.number < wait.below {
			wait.left--
			if wait.left == 0 {
				close(wait.done)
			}
		}
	}
	p.buffer.release(b)
	select {
	case p.freed <- struct{}{}:
	default:
	}
}

// deliver appends recs and gives each its result. Send has checked them, but the
// topic's settings may have changed since, or the store may have room for only
// some. So a batch that is refused is halved, down to the record at fault.
func (p *Producer) deliver(l *lane, recs []Record, done []func(Position, error)) {
	const minPause, maxPause = 5 * time.Millisecond, 250 * time.Millisecond
	for pause := minPause; l.failure == nil; pause = min(2*pause, maxPause) {
		first, err := l.to.Append(recs...)
		if err == nil {
			for i, report := range done {
				if report != nil {
					report(Position{l.to.ID(), first + int64(i)}, nil)
				}
			}
			return
		}
		unfit, full := whyRefused(err)
		if half := len(recs) / 2; half > 0 && (unfit || full) {
			p.deliver(l, recs[:half], done[:half])
			p.deliver(l, recs[half:], done[half:])
			return
		}
		if !full || !p.opts.WaitWhenFull || !sleep(p.retryCtx, pause, nil) {
			p.fail(l, done, err, !unfit)
			return
		}
	}
	p.fail(l, done, l.failure, false)
}

// whyRefused tells records that can never be stored from those that can once
// there is room. With neither, the fault is the partition's.
func whyRefused(err error) (unfit, full bool) {
	if errors.Is(err, ErrFailed) {
		return false, false
	}
	if store.NeverFits(err) {
		return true, false
	}
	return errors.Is(err, ErrTooLarge) || errors.Is(err, ErrInvalid), errors.Is(err, ErrFull)
}

func (p *Producer) fail(l *lane, done []func(Position, error), err error, stop bool) {
	p.mu.Lock()
	p.failed += int64(len(done))
	if p.failure == nil {
		p.failure = err
	}
	if stop {
		l.failure = fmt.Errorf("not appended, because an earlier record failed: %w", err)
	}
	p.mu.Unlock()
	for _, report := range done {
		if report != nil {
			report(Position{l.to.ID(), -1}, err)
		}
	}
}
