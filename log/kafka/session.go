package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

// leaveTimeout is how long a session waits to leave its group.
const leaveTimeout = time.Second

// errRejoin ends a session that only a new client and assignment can carry on: its holder
// has given back a partition that the group had not asked for, or a topic has been replaced.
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
	polling        sync.WaitGroup     // poll and watch
	committer      *committer
	pacer          fetchPacer
	partitions     atomic.Int64  // of all the topics, when they were last checked
	doubted        chan struct{} // a topic may be gone
	offered        chan struct{} // there may be something in offers

	// Set by serve, before there is a lease.
	joined   bool
	topicIDs map[string]topicID

	fetched map[topicPartition]string // commits' metadata, from one of the group's callbacks to the next

	mu      sync.Mutex // guards the rest, and what changes in the leases
	leases  map[topicPartition]*lease
	offers  []*lease // not yet yielded
	holders int      // the leases, and serve
}

func newSession(ctx context.Context, opts JoinOptions) (*session, error) {
	s := &session{topics: opts.Topics, offered: make(chan struct{}, 1), leases: map[topicPartition]*lease{}, holders: 1}
	s.doubted, s.topicIDs = make(chan struct{}, 1), map[string]topicID{}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.closed, s.markClosed = context.WithCancel(context.Background())
	connected, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	s.cancelRequests = cancelRequests
	var err error
	s.cluster, err = newCluster(opts.Logger, opts.Topics,
		// A partition that has room again waits for the fetch that went without it.
		[]kgo.Opt{kgo.FetchMaxWait(250 * time.Millisecond)},
		opts.Client,
		readingOptions(),
		[]kgo.Opt{
			kgo.WithContext(connected), kgo.WithHooks(networkHook{s}), kgo.KeepControlRecords(), kgo.KeepRetryableFetchErrors(),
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
	s.committer = &committer{client: s.client}
	return s, nil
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
		t, err := s.find(s.ctx, topic, 1)
		if err != nil {
			s.fail(err)
		}
		s.topicIDs[topic] = t.TopicID
	}
	s.joined = keepClient()
	if s.joined {
		s.client.AddConsumeTopics(s.topics...)
		s.polling.Go(s.poll)
		s.polling.Go(s.watch)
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

// held returns the leases that have not been released.
func (s *session) held() []*lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.leases))
}

// stop asks for all leases back.
func (s *session) stop() {
	s.end(nil)
	s.polling.Wait()
	for _, l := range s.held() {
		l.revoke()
	}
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
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if err := s.client.LeaveGroupContext(ctx); err != nil && s.joined {
		s.retryLogger.logger.Warn("kafka: could not leave the group, so its partitions wait for the session timeout", "error", err)
	}
	s.cancelRequests()
	s.client.Close()
	s.committer.running.Wait()
	s.markClosed()
}
