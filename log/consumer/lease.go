package consumer

import (
	"context"
	"sync"

	"github.com/furrow/furrow/log"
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

func isMembers(l Lease) bool {
	_, ok := l.(*lease)
	return ok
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
func (l *lease) Revoked() <-chan struct{}          { return l.revoked }

// Commit stores p in parts, which a claim adds up, so that none is too large for it or
// keeps other commits waiting for long.
func (l *lease) Commit(p log.Progress) error {
	const partSize = 1 << 16
	for {
		ranges, retries := min(len(p.Finished), partSize), min(len(p.Retries), partSize)
		err := l.claim.Commit(log.Progress{Offset: p.Offset, Finished: p.Finished[:ranges], Retries: p.Retries[:retries]})
		p.Finished, p.Retries = p.Finished[ranges:], p.Retries[retries:]
		if err != nil || len(p.Finished)+len(p.Retries) == 0 {
			return err
		}
	}
}

func (l *lease) Release() {
	l.release.Do(func() {
		l.member.coordinator.release(l)
		l.member.busy.Done()
	})
}

func (l *lease) Fetch(ctx context.Context, from int64) ([]log.Record, int64, error) {
	if from != l.reader.Offset() {
		l.reader.SetOffset(from)
	}
	// A reader that is made or moved after a truncation knows nothing of it, but the claim does.
	if err := l.claim.Err(); err != nil {
		return nil, from, err
	}
	recs, err := l.reader.Poll()
	for len(recs) == 0 && err == nil && l.reader.Offset() == from {
		err = l.reader.Wait(ctx)
		if err == nil {
			recs, err = l.reader.Poll()
		}
	}
	// Records read under a claim from before a truncation could not be committed, and
	// would come again.
	if claimErr := l.claim.Err(); claimErr != nil {
		return nil, from, claimErr
	}
	if err != nil && l.reader.Offset() <= from {
		return nil, from, err
	}
	// An error beyond a gap is met again by the next call, at its true offset.
	return recs, l.reader.Offset(), nil
}
