package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/furrow/furrow/log"
)

// Fetch returns the next records of one of the member's partitions, for a loop
// that handles them and then calls [Member.Commit] or [Batch.Commit]. It waits for
// at least one, or returns ctx's error. It also waits while the group is paused.
//
// A partition that is due to another member is handed over once all that was
// fetched from it is committed. If that is what it waits for, Fetch returns an
// empty batch, once, so that a loop that commits only now and then can do so.
//
// A [*MissedError] comes again until [Member.Skip] is called.
func (m *Member) Fetch(ctx context.Context) (Batch, error) {
	l, err := m.startLoop()
	if err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		if l.awaitsCommit() {
			return nil, nil
		}
		o, err := l.nextOffer(ctx)
		if err != nil {
			return nil, err
		}
		if batch, err := l.accept(o); len(batch) > 0 || err != nil {
			return batch, err
		}
	}
	return nil, ctx.Err()
}

// Commit records, durably, that all that [Member.Fetch] has returned is finished.
func (m *Member) Commit() error {
	m.mu.Lock()
	l := m.loop
	m.mu.Unlock()
	if l != nil {
		if err := l.commit((*feed).uncommitted); err != nil {
			return err
		}
	}
	// A loop that has ended has given up its partitions uncommitted.
	if err := m.usable(); err != nil || l == nil {
		return err
	}
	return context.Cause(l.ctx)
}

// Skip lets [Member.Fetch] go on after offsets that it has reported as missed. It
// does nothing if the partition has gone to another member or been truncated since.
func (m *Member) Skip(missed *MissedError) error {
	m.mu.Lock()
	l := m.loop
	m.mu.Unlock()
	if missed == nil || l == nil {
		return m.named(fmt.Errorf("%w: Skip needs an error from Fetch", log.ErrInvalid))
	}
	l.skip(missed)
	return nil
}

func (l *loop) skip(missed *MissedError) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for f := range l.feeds {
		if f.topic == missed.Topic && f.partition == missed.Partition {
			// An error from before a truncation may name offsets that have since been used again.
			f.skipTo.Store(min(missed.Next, f.missedBelow))
		}
	}
}

func (m *Member) startLoop() (*loop, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.loop == nil {
		if err := m.begin(); err != nil {
			return nil, err
		}
		m.loop = newLoop(m)
	}
	return m.loop, nil
}

// nextOffer returns an offer without a feed if it was woken for another reason.
func (l *loop) nextOffer(ctx context.Context) (o offer, err error) {
	select {
	case o = <-l.offers:
		return o, nil
	default:
	}
	// Gaps need no handling, so lag reaches zero without another Commit.
	if err := l.commit((*feed).inGap); err != nil {
		return o, err
	}
	select {
	case o = <-l.offers:
	case <-l.revoked:
	case <-l.ended:
		err = l.err
	case <-ctx.Done():
	}
	return o, err
}

// accept makes an offer the caller's, unless it is out of date.
func (l *loop) accept(o offer) (Batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := o.feed
	missed, isMissed := errors.AsType[*MissedError](o.err)
	if f == nil || f.ctx.Err() != nil || isMissed && f.skips(missed) {
		return nil, nil
	}
	if errors.Is(f.claim.Err(), log.ErrTruncated) { // since the records were read
		f.abandon()
		return nil, nil
	}
	if isMissed {
		f.missedBelow = missed.Next
	}
	if o.err != nil {
		return nil, o.err
	}
	batch := make(Batch, 0, len(o.records))
	for _, rec := range o.records {
		span := log.OffsetRange{First: f.delivered, Next: rec.Offset + 1}
		m := Message{Record: rec, Topic: f.topic, Partition: f.partition, Attempt: 1, claim: f.claim, span: span}
		if retry := f.retryOf(rec.Offset); retry != nil {
			if f.claim.Finished(log.OffsetRange{First: rec.Offset, Next: span.Next}) { // it has been discarded
				continue
			}
			m.Attempt += retry.Attempts
		}
		batch, f.delivered = append(batch, m), span.Next
	}
	f.reached = o.next
	return batch, nil
}
