package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// lease is a Member's consumer.Lease.
type lease struct {
	session  *session
	at       topicPartition
	began    log.Progress
	revoked  context.Context
	revoke   context.CancelFunc
	lostCtx  context.Context // ends when the partition is lost
	markLost context.CancelFunc
	release  sync.Once
	released chan struct{}
	arrived  chan struct{} // there may be something in chunks

	metadataBytes int // Commit's: the most that the cluster is thought to take

	// Poll's.
	pause  backoff   // between fetches that fail
	failed time.Time // when one last did

	// Guarded by the session's lock.
	chunks  []chunk
	bytes   int   // of the chunks
	next    int64 // the offset after the last chunk; only poll changes it, so it reads it freely
	epochs  epochHistory
	delayed bool // a fetch has failed, and the next is not yet due
	paused  bool
}

func newLease(s *session, at topicPartition, began log.Progress, epoch int32) *lease {
	l := &lease{
		session: s, at: at, began: began, next: began.Offset, metadataBytes: metadataBytes,
		released: make(chan struct{}), arrived: make(chan struct{}, 1),
	}
	l.epochs.add(began.Offset, epoch)
	l.revoked, l.revoke = context.WithCancel(context.Background())
	l.lostCtx, l.markLost = context.WithCancel(context.Background())
	return l
}

func (l *lease) Partition() (topic string, id int) { return l.at.topic, int(l.at.id) }
func (l *lease) Progress() log.Progress            { return l.began }
func (l *lease) Revoked() <-chan struct{}          { return l.revoked.Done() }

func (l *lease) lose() {
	if l.lostCtx.Err() == nil {
		l.session.retryLogger.logger.Warn("kafka: a partition was lost, so what was not committed will be repeated", "partition", l.at.String())
	}
	l.abandon()
}

// abandon ends the lease's fetches and commits.
func (l *lease) abandon() {
	l.revoke()
	l.markLost()
}

func (l *lease) lost() error {
	return fmt.Errorf("%s: %w: the group has taken the partition away", l.at, log.ErrTruncated)
}

func (l *lease) Release() {
	l.release.Do(func() {
		s := l.session
		if l.revoked.Err() == nil {
			s.fail(errRejoin)
		}
		s.remove(l)
		close(l.released)
		s.dropHolder()
	})
}

func (l *lease) Fetch(ctx context.Context, from int64) ([]log.Record, int64, error) {
	for {
		if c, ok := l.session.take(l, from); ok {
			if c.err != nil {
				return nil, from, c.err
			}
			return slices.DeleteFunc(c.recs, func(r log.Record) bool { return r.Offset < from }), c.next, nil
		}
		select {
		case <-l.arrived:
		case <-l.lostCtx.Done():
			return nil, from, l.lost()
		case <-ctx.Done():
			return nil, from, ctx.Err()
		}
	}
}

// remove forgets a lease, and drops what was fetched for it.
func (s *session) remove(l *lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.leases, l.at)
	l.chunks, l.bytes, l.delayed = nil, 0, false
	l.throttle()
}

// take returns l's first chunk that reaches beyond from. One with an error stays.
func (s *session) take(l *lease, from int64) (c chunk, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer l.throttle()
	for len(l.chunks) > 0 && !ok {
		c = l.chunks[0]
		ok = c.next > from
		if !ok || c.err == nil {
			l.chunks[0] = chunk{}
			l.chunks, l.bytes = l.chunks[1:], l.bytes-c.bytes
		}
	}
	return c, ok
}

func (s *session) put(l *lease, chunks ...chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leases[l.at] != l {
		return
	}
	for _, c := range chunks {
		l.chunks, l.bytes, l.next = append(l.chunks, c), l.bytes+c.bytes, c.next
	}
	l.throttle()
	raise(l.arrived)
}

// delay leaves l out of the fetches for a while. A broker answers at once when one
// partition fails, so the client would otherwise ask again without a pause.
func (s *session) delay(l *lease) {
	if time.Since(l.failed) > 2*maxDelay {
		l.pause = backoff{}
	}
	l.failed = time.Now()
	s.setDelayed(l, true)
	time.AfterFunc(l.pause.next(), func() { s.setDelayed(l, false) })
}

func (s *session) setDelayed(l *lease, delayed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leases[l.at] == l {
		l.delayed = delayed
		l.throttle()
	}
}

// throttle has the client fetch for the partition only while it is not delayed, and holds
// less than its share of about 32 MiB. The caller holds the session's lock.
func (l *lease) throttle() {
	pause := l.bytes > min(32<<20/max(len(l.session.leases), 1), 4<<20) || l.next == never && len(l.chunks) > 0 || l.delayed
	if pause == l.paused {
		return
	}
	l.paused = pause
	if partition := map[string][]int32{l.at.topic: {l.at.id}}; pause {
		l.session.client.PauseFetchPartitions(partition)
	} else {
		l.session.client.ResumeFetchPartitions(partition)
	}
}
