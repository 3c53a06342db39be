package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
)

// commitGrace is how long a commit is tried after the stop.
const commitGrace = 3 * time.Second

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

	metadataBytes int   // Commit's: the most that the cluster is thought to take
	next          int64 // poll's: the offset after the last chunk

	// Guarded by the session's lock.
	chunks []chunk
	bytes  int // of the chunks
	paused bool
}

func newLease(s *session, at topicPartition, began log.Progress) *lease {
	l := &lease{
		session: s, at: at, began: began, next: began.Offset, metadataBytes: metadataBytes,
		released: make(chan struct{}), arrived: make(chan struct{}, 1),
	}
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
	l.chunks, l.bytes = nil, 0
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

// throttle has the client fetch for the partition only while it holds less than its
// share of about 32 MiB. The caller holds the session's lock.
func (l *lease) throttle() {
	full := l.bytes > min(32<<20/max(len(l.session.leases), 1), 4<<20) || l.next == never && len(l.chunks) > 0
	if full == l.paused {
		return
	}
	l.paused = full
	if partition := map[string][]int32{l.at.topic: {l.at.id}}; full {
		l.session.client.PauseFetchPartitions(partition)
	} else {
		l.session.client.ResumeFetchPartitions(partition)
	}
}

// Commit tries until the partition is lost, or for a short while once the session has ended.
func (l *lease) Commit(p log.Progress) error {
	ctx, cancel := context.WithCancel(l.lostCtx)
	defer cancel()
	defer context.AfterFunc(l.session.ctx, func() {
		_ = sleep(ctx, commitGrace)
		cancel()
	})()
	var pause backoff
	for ctx.Err() == nil {
		// While a rebalance waits for this lease, the client cannot notice that it is lost.
		awaited := l.revoked.Err() != nil
		metadata := encodeProgress(p, l.metadataBytes)
		err := l.commit(ctx, p.Offset, metadata)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
		case errors.Is(err, kerr.OffsetMetadataTooLarge) && metadata != "":
			l.metadataBytes = len(metadata) / 2
			continue
		case isStaleGeneration(err) && awaited:
			l.lose()
		case isStaleGeneration(err), errors.Is(err, kerr.RebalanceInProgress):
		case isPermanent(err):
			return err
		default:
			l.session.retryLogger.warn(fmt.Errorf("committing %s: %w", l.at, err))
		}
		_ = pause.wait(ctx)
	}
	if l.lostCtx.Err() != nil {
		return l.lost()
	}
	return fmt.Errorf("the cluster has not taken the commit within %v of the stop", commitGrace)
}

func (l *lease) commit(ctx context.Context, offset int64, metadata string) (err error) {
	ctx = kgo.PreCommitFnContext(ctx, func(req *kmsg.OffsetCommitRequest) error {
		for _, t := range req.Topics {
			for i := range t.Partitions {
				t.Partitions[i].Metadata = &metadata
			}
		}
		return nil
	})
	offsets := map[string]map[int32]kgo.EpochOffset{l.at.topic: {l.at.id: {Epoch: -1, Offset: offset}}}
	l.session.client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, failed error) {
		switch {
		case failed != nil:
			err = failed
		case len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1:
			err = errStrayAnswer
		default:
			err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		}
	})
	return err
}
