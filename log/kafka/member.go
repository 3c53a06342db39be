package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// JoinOptions says what to consume, and where. Only Logger has a default.
type JoinOptions struct {
	// Group is the consumer group on the cluster. A new one starts at the oldest record.
	Group string

	// Topics are the cluster's topics to consume.
	Topics []string

	// Client says how to reach the cluster, and must have [kgo.SeedBrokers]. It may tune
	// fetches, timeouts and the balancer. Options that choose what to read, from which
	// offset, or when to commit are [log.ErrInvalid].
	Client []kgo.Opt

	// Logger is warned of failures that are tried again, and of partitions that are
	// lost. The default is [slog.Default].
	Logger *slog.Logger
}

// Member is a [consumer.Source] that is one of the consumers in a Kafka group. It
// reads committed records only. It is safe for concurrent use, and serves one
// [consumer.Run] at a time.
//
// It is in the group only while it consumes. A partition changes hands after its work
// in flight has been committed, unless the cluster has given the member up.
type Member struct {
	opts   JoinOptions
	closed context.Context // ends under mu
	close  context.CancelFunc

	mu      sync.Mutex // guards session
	session *session   // the latest
}

var _ consumer.Source = (*Member)(nil)

// Join checks the options and returns a member. It is [consumer.Run] that connects,
// and that waits for a cluster which is away.
func Join(opts JoinOptions) (*Member, error) {
	opts.Topics, opts.Client = slices.Clone(opts.Topics), slices.Clone(opts.Client)
	opts.Logger = cmp.Or(opts.Logger, slog.Default()).With("group", opts.Group)
	m := &Member{opts: opts}
	if opts.Group == "" || len(opts.Topics) == 0 || slices.Contains(opts.Topics, "") {
		return nil, m.named(fmt.Errorf("%w: it needs a name, and topics with names", log.ErrInvalid))
	}
	if err := checkClient(opts.Client); err != nil {
		return nil, m.named(err)
	}
	m.closed, m.close = context.WithCancel(context.Background())
	return m, nil
}

// Close leaves the group. A [consumer.Run] in progress commits what is finished and
// returns [log.ErrClosed]. Close waits for its handlers, so they must not call it. A
// second Close does nothing.
func (m *Member) Close() error {
	m.mu.Lock()
	m.close()
	s := m.session
	m.mu.Unlock()
	if s != nil {
		<-s.closed.Done()
	}
	return nil
}

// Leases implements [consumer.Source]. The error is [log.ErrNotFound] for a topic that
// the cluster lacks, [log.ErrConflict] if the member is consuming already,
// [log.ErrClosed] once it is closed, or a refusal by the cluster.
func (m *Member) Leases(ctx context.Context) iter.Seq2[consumer.Lease, error] {
	return func(yield func(consumer.Lease, error) bool) {
		for ctx.Err() == nil {
			s, err := m.begin(ctx)
			if err == nil {
				err = s.serve(m.closed, func(l *lease) bool { return yield(l, nil) })
			}
			if !errors.Is(err, errRejoin) {
				if err != nil {
					yield(nil, m.named(err))
				}
				return
			}
			select {
			case <-s.closed.Done():
			case <-ctx.Done():
			}
			_ = sleep(ctx, firstDelay)
		}
	}
}

func (m *Member) begin(ctx context.Context) (*session, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed.Err() != nil {
		return nil, log.ErrClosed
	}
	if m.session != nil && m.session.closed.Err() == nil {
		return nil, fmt.Errorf("%w: the member is in use by Run", log.ErrConflict)
	}
	s, err := newSession(ctx, m.opts)
	m.session = s
	return s, err
}

func (m *Member) named(err error) error {
	return fmt.Errorf("group %q on Kafka: %w", m.opts.Group, err)
}
