package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

// errRejoin ends a session whose holder has given back a partition that the group
// had not asked for. Only a new assignment can offer it again.
var errRejoin = errors.New("rejoining the group")

// topicPartition names a partition of the cluster.
type topicPartition struct {
	topic string
	id    int32
}

func (p topicPartition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.id) }

// session is one stay in the group, with a client of its own. It outlasts the loop
// over Leases until its last lease is released, so that each can still commit.
type session struct {
	cluster
	topics         []string
	ctx            context.Context // ends, with the reason, when there are to be no more leases
	end            context.CancelCauseFunc
	closed         context.Context // ends when the client is closed
	markClosed     context.CancelFunc
	cancelRequests context.CancelFunc // ends the client's requests
	polling        sync.WaitGroup
	offered        chan struct{} // there may be something in offers
	joined         bool          // set by serve, before there is a lease

	fetched map[topicPartition]log.Progress // from one of the group's callbacks to the next

	mu      sync.Mutex // guards the rest, and what changes in the leases
	leases  map[topicPartition]*lease
	offers  []*lease // not yet yielded
	holders int      // the leases, and serve
}

func newSession(ctx context.Context, opts JoinOptions) (*session, error) {
	s := &session{topics: opts.Topics, offered: make(chan struct{}, 1), leases: map[topicPartition]*lease{}, holders: 1}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.closed, s.markClosed = context.WithCancel(context.Background())
	connected, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	s.cancelRequests = cancelRequests
	var err error
	s.cluster, err = newCluster(opts.Logger,
		// A partition that has room again waits for the fetch that went without it.
		[]kgo.Opt{kgo.FetchMaxWait(250 * time.Millisecond)},
		opts.Client,
		readingOptions(),
		[]kgo.Opt{
			kgo.WithContext(connected), kgo.WithHooks(dialHook{s}), kgo.KeepControlRecords(),
			kgo.ConsumerGroup(opts.Group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
			kgo.OnOffsetsFetched(s.noteCommits), kgo.AdjustFetchOffsetsFn(s.assign),
			kgo.OnPartitionsRevoked(s.revoke), kgo.OnPartitionsLost(s.lose),
		},
	)
	if err != nil {
		s.end(nil)
		cancelRequests()
		return nil, err
	}
	return s, nil
}

// dialHook reports the failures to connect that the client would retry in silence.
type dialHook struct{ *session }

func (h dialHook) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	switch {
	case err == nil || h.ctx.Err() != nil || errors.Is(err, context.Canceled):
	case isPermanent(err):
		h.fail(err)
	default:
		h.retryLogger.warn(err)
	}
}

// failure tells the session's own end from that of the caller's context.
type failure struct{ error }

func (s *session) fail(err error) { s.end(failure{err}) }

// serve joins the group and hands over leases, until the session ends.
func (s *session) serve(closed context.Context, take func(*lease) (more bool)) error {
	defer context.AfterFunc(closed, func() { s.fail(log.ErrClosed) })()
	defer s.stop()
	// Until it joins there is nothing to commit, and so no reason to wait for a broker.
	keepClient := context.AfterFunc(s.ctx, s.cancelRequests)
	for _, topic := range s.topics {
		if _, err := s.width(s.ctx, topic, 1); err != nil {
			s.fail(err)
		}
	}
	s.joined = keepClient()
	if s.joined {
		s.client.AddConsumeTopics(s.topics...)
		s.polling.Go(s.poll)
	}
	for s.ctx.Err() == nil {
		if l := s.nextOffer(); l != nil {
			if !take(l) {
				return nil
			}
			continue
		}
		select {
		case <-s.offered:
		case <-s.ctx.Done():
		}
	}
	f, _ := errors.AsType[failure](context.Cause(s.ctx))
	return f.error
}

func (s *session) nextOffer() (l *lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.offers) > 0 {
		l, s.offers = s.offers[0], s.offers[1:]
	}
	return l
}

// stop asks for all leases back.
func (s *session) stop() {
	s.end(nil)
	s.polling.Wait()
	s.mu.Lock()
	for _, l := range s.leases {
		l.revoke()
	}
	s.mu.Unlock()
	for l := s.nextOffer(); l != nil; l = s.nextOffer() {
		l.Release()
	}
	s.dropHolder()
}

// dropHolder leaves the group if the caller was the session's last holder.
func (s *session) dropHolder() {
	s.mu.Lock()
	s.holders--
	last := s.holders == 0
	s.mu.Unlock()
	if !last {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := s.client.LeaveGroupContext(ctx); err != nil && s.joined {
		s.retryLogger.logger.Warn("kafka: could not leave the group, so its partitions wait for the session timeout", "error", err)
	}
	s.cancelRequests()
	s.client.Close()
	s.markClosed()
}
