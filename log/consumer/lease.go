package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// A reader that waits passes over transaction markers and aborted records without
// returning. It is interrupted after pauses between these, to see how far it is.
const (
	leastPause = 50 * time.Millisecond
	mostPause  = time.Second
)

// lease is a Member's [Lease].
type lease struct {
	member    *Member
	topic     string
	partition *log.Partition
	claim     *log.Claim
	began     log.Progress
	reader    *log.Reader
	revoked   chan struct{}
	revoke    func()
	release   sync.Once
}

func newLease(m *Member, topic string, p *log.Partition, claim *log.Claim) *lease {
	l := &lease{member: m, topic: topic, partition: p, claim: claim, began: claim.Progress(), revoked: make(chan struct{})}
	l.reader = p.NewReader(l.began.Offset, log.ReadOptions{})
	l.revoke = sync.OnceFunc(func() { close(l.revoked) })
	m.busy.Add(1)
	return l
}

func (l *lease) Partition() (topic string, id int) { return l.topic, l.partition.ID() }
func (l *lease) Progress() log.Progress            { return l.began }
func (l *lease) Commit(p log.Progress) error       { return l.claim.Commit(p) }
func (l *lease) Revoked() <-chan struct{}          { return l.revoked }

func (l *lease) Release() {
	l.release.Do(func() {
		l.member.roster.release(l)
		l.member.busy.Done()
	})
}

func (l *lease) Fetch(ctx context.Context, from int64) ([]log.Record, int64, error) {
	if from != l.reader.Offset() {
		l.reader.SetOffset(from)
		// Moving a reader makes it forget a cut, but the claim remembers.
		if err := l.check(); err != nil {
			return nil, from, err
		}
	}
	recs, err := l.reader.Poll()
	for pause := leastPause; len(recs) == 0 && err == nil && l.reader.Offset() == from; pause = min(2*pause, mostPause) {
		if err = ctx.Err(); err == nil {
			recs, err = l.wait(ctx, pause)
		}
	}
	if errors.Is(err, log.ErrOutOfRange) {
		if void := l.check(); void != nil {
			err = void
		}
	}
	if err != nil && l.reader.Offset() <= from {
		return nil, from, err
	}
	// An error beyond a gap is met again by the next call, at its true offset.
	return recs, l.reader.Offset(), nil
}

func (l *lease) wait(ctx context.Context, pause time.Duration) ([]log.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	recs, err := l.reader.Fetch(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil, nil
	}
	return recs, err
}

// check returns [log.ErrTruncated] if the lease is void, and otherwise nil.
func (l *lease) check() error {
	if err := l.claim.Commit(log.Progress{}); errors.Is(err, log.ErrTruncated) {
		return err
	}
	return nil
}
