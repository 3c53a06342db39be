package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/log"
)

// loop is what runs behind [Member.Fetch]: a goroutine for each partition, which
// reads one step ahead and offers what it has.
type loop struct {
	ctx     context.Context // ends, with err as its cause, when the member is no longer usable
	offers  chan offer
	revoked signal        // a feed waits for a commit
	ended   chan struct{} // closed when err is set and every lease released
	err     error

	mu    sync.Mutex // guards feeds and their offsets, and is held while committing
	feeds map[*feed]struct{}
}

// feed is a leased partition within a loop.
type feed struct {
	cursor
	ctx    context.Context // ends when it is to offer no more
	cancel context.CancelFunc
	skipTo atomic.Int64
	free   signal // it may be able to release

	// Fetch has returned the records below delivered, and there is no other below reached.
	delivered, reached, committed int64
	truncated, announced          bool
	missedBelow                   int64 // the Next of the last MissedError that Fetch has returned
}

type offer struct {
	feed    *feed
	records []log.Record
	next    int64
	err     error
}

// newLoop takes over a member that has begun consuming.
func newLoop(m *Member) *loop {
	ctx, cancel := context.WithCancelCause(context.Background())
	l := &loop{ctx: ctx, offers: make(chan offer), revoked: newSignal(), ended: make(chan struct{}), feeds: map[*feed]struct{}{}}
	go func() {
		var feeds sync.WaitGroup
		l.err = m.acquire(ctx, func(leased *lease) bool {
			f := l.newFeed(leased)
			feeds.Go(func() { l.serve(f) })
			return true
		})
		cancel(l.err)
		feeds.Wait()
		m.end()
		close(l.ended)
	}()
	return l
}

func (l *loop) newFeed(leased *lease) *feed {
	f := &feed{free: newSignal()}
	f.cursor = newCursor(leased, f.skips)
	f.ctx, f.cancel = context.WithCancel(l.ctx)
	f.delivered, f.reached, f.committed = f.offset, f.offset, f.offset
	l.mu.Lock()
	defer l.mu.Unlock()
	l.feeds[f] = struct{}{}
	return f
}

// serve owns a feed's lease.
func (l *loop) serve(f *feed) {
	var reading sync.WaitGroup
	reading.Go(func() { l.read(f) })
	select {
	case <-f.lease.Revoked():
	case <-f.ctx.Done():
	}
	f.cancel()
	reading.Wait()

	l.mu.Lock()
	for !f.truncated && !f.allCommitted() && l.ctx.Err() == nil {
		l.mu.Unlock()
		l.revoked.notify()
		select {
		case <-f.free:
		case <-l.ctx.Done():
		}
		l.mu.Lock()
	}
	delete(l.feeds, f)
	l.mu.Unlock()
	f.lease.Release()
}

func (l *loop) read(f *feed) {
	for f.ctx.Err() == nil {
		recs, next, err := f.read(f.ctx)
		if errors.Is(err, log.ErrTruncated) {
			l.mu.Lock()
			f.abandon()
			l.mu.Unlock()
			return
		}
		l.offer(offer{f, recs, next, err})
	}
}

// offer waits until Fetch has taken o, which it cannot while the group is paused.
func (l *loop) offer(o offer) {
	for {
		control, offers := o.feed.claim.Control(), l.offers
		if control.Paused {
			offers = nil
		}
		select {
		case offers <- o:
			return
		case <-o.feed.ctx.Done():
			return
		case <-control.Changed:
		}
	}
}

// awaitsCommit reports whether a hand-over has newly come to wait for the caller.
func (l *loop) awaitsCommit() (waits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for f := range l.feeds {
		switch {
		case f.ctx.Err() == nil || f.truncated || l.ctx.Err() != nil:
		case errors.Is(f.claim.Err(), log.ErrTruncated): // so no commit can come
			f.abandon()
		case f.allCommitted(): // by a transaction
			f.free.notify()
		case !f.announced:
			f.announced, waits = true, true
		}
	}
	return waits
}

// commit commits the chosen feeds at once, so that they share a sync.
func (l *loop) commit(chosen func(*feed) bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var due []*feed
	for f := range l.feeds {
		if chosen(f) {
			due = append(due, f)
		}
	}
	if len(due) == 1 {
		return due[0].commit()
	}
	errs := make([]error, len(due))
	var commits sync.WaitGroup
	for i, f := range due {
		commits.Go(func() { errs[i] = f.commit() })
	}
	commits.Wait()
	return errors.Join(errs...)
}

func (f *feed) commit() error {
	err := f.lease.Commit(log.Progress{Offset: f.reached})
	switch {
	case errors.Is(err, log.ErrTruncated):
		f.abandon()
	case err != nil:
		return fmt.Errorf("committing offset %d of %s-%d: %w", f.reached, f.topic, f.partition, err)
	default:
		f.committed = f.reached
		f.free.notify()
	}
	return nil
}

// abandon gives up the lease of a truncated partition. The next starts at what is left.
func (f *feed) abandon() {
	f.truncated = true
	f.cancel()
	f.free.notify()
}

// allCommitted reports whether every record that Fetch has returned is committed.
func (f *feed) allCommitted() bool {
	return f.committed >= f.delivered || f.claim.Finished(log.OffsetRange{Next: f.delivered})
}

func (f *feed) uncommitted() bool { return f.reached > f.committed && !f.truncated }

// inGap reports whether all that is left to commit is a gap.
func (f *feed) inGap() bool { return f.uncommitted() && f.reached > f.delivered && f.allCommitted() }

func (f *feed) skips(missed *MissedError) bool { return missed.Next <= f.skipTo.Load() }
