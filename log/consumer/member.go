package consumer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// refreshEvery is how often a member looks for new partitions, truncations and deleted topics.
const refreshEvery = 500 * time.Millisecond

// Member is one of the consumers in a group. It is safe for concurrent use, and
// serves either one [Run] at a time or [Member.Fetch].
//
// It has a share of the partitions only while it consumes: during Run, or from
// its first Fetch until Close. Shares are as even as the members' topics allow,
// and a partition changes hands only after its work in flight has been committed.
type Member struct {
	store       *log.Store
	topics      []*log.Topic
	coordinator *coordinator
	wake        signal         // its partitions may have changed
	closed      chan struct{}  // closed under mu
	busy        sync.WaitGroup // counts the loop over Leases, and the leases
	close       sync.Once

	warnOfWorkers sync.Once

	mu           sync.Mutex // guards the rest
	consuming    bool
	releaseGroup func() // ends the hold that it has while consuming
	loop         *loop  // nil until the first Fetch
}

// Join adds a member to a group, which it stores if need be, for topics that exist.
// In a topic that is new to it, the group starts at the oldest record;
// [log.Group.Reset] chooses another. Members of one group may name different topics.
func Join(s *log.Store, group string, topics ...string) (*Member, error) {
	if s == nil || len(topics) == 0 {
		return nil, fmt.Errorf("joining group %q: %w: it needs a store and a topic", group, log.ErrInvalid)
	}
	m := &Member{store: s, wake: newSignal(), closed: make(chan struct{})}
	for _, name := range topics {
		t, err := s.Topic(name)
		if err != nil {
			return nil, fmt.Errorf("joining group %q: %w", group, err)
		}
		if !m.subscribes(t) {
			m.topics = append(m.topics, t)
		}
	}
	g, err := s.Group(group)
	if err != nil {
		return nil, err
	}
	m.coordinator = openCoordinator(s, g)
	if err := m.coordinator.initOffsets(m.topics); err != nil {
		m.coordinator.close()
		return nil, fmt.Errorf("joining group %q: %w", group, err)
	}
	return m, nil
}

// Close leaves the group, and returns once the member's partitions are free.
//
// A [Run] in progress commits what is finished and returns [log.ErrClosed]. Close
// waits for its handlers, so they must not call it. What [Member.Fetch] has
// returned since the last [Member.Commit] is left for the next owner. A second
// Close does nothing.
func (m *Member) Close() error {
	m.close.Do(func() {
		m.mu.Lock()
		close(m.closed)
		m.mu.Unlock()
		m.busy.Wait()
		m.coordinator.close()
	})
	return nil
}

// Leases implements [Source], for [Run]. The error is [log.ErrConflict] if the
// member is consuming already, and [log.ErrClosed] once it or the store is closed
// or one of its topics deleted.
func (m *Member) Leases(ctx context.Context) iter.Seq2[Lease, error] {
	return func(yield func(Lease, error) bool) {
		m.mu.Lock()
		err := m.begin()
		m.mu.Unlock()
		if err == nil {
			defer m.end()
			err = m.acquire(ctx, func(l *lease) bool { return yield(l, nil) })
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// begin gives the member a share of the partitions. The caller holds mu.
func (m *Member) begin() error {
	if err := m.usable(); err != nil {
		return err
	}
	if m.consuming {
		return m.named(fmt.Errorf("%w: the member is in use by Run or Fetch", log.ErrConflict))
	}
	release, err := m.coordinator.group.Hold()
	if err != nil {
		return err
	}
	m.consuming, m.releaseGroup = true, release
	m.busy.Add(1)
	m.coordinator.enter(m)
	return nil
}

func (m *Member) end() {
	m.coordinator.leave(m)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.consuming = false
	m.releaseGroup()
	m.busy.Done()
}

// acquire hands over leases as they come, until ctx ends or take has had enough.
func (m *Member) acquire(ctx context.Context, take func(*lease) (more bool)) error {
	refresh := time.NewTicker(refreshEvery)
	defer refresh.Stop()
	for ctx.Err() == nil {
		if err := m.usable(); err != nil {
			return err
		}
		leases, err := m.coordinator.grant(m)
		if err != nil {
			return err
		}
		for i, l := range leases {
			if !take(l) {
				for _, unwanted := range leases[i+1:] {
					unwanted.Release()
				}
				return nil
			}
		}
		select {
		case <-m.wake:
		case <-refresh.C:
			m.coordinator.revokeTruncated(m)
		case <-m.closed:
		case <-ctx.Done():
		}
	}
	return nil
}

func (m *Member) usable() error {
	select {
	case <-m.closed:
		return m.named(fmt.Errorf("the member is %w", log.ErrClosed))
	default:
	}
	for _, t := range m.topics {
		now, err := m.store.Topic(t.Name())
		if errors.Is(err, log.ErrNotFound) || err == nil && now != t {
			err = fmt.Errorf("topic %q has been deleted: %w", t.Name(), log.ErrClosed)
		}
		if err != nil {
			return m.named(err)
		}
	}
	return nil
}

func (m *Member) named(err error) error {
	return fmt.Errorf("group %q: %w", m.coordinator.group.Name(), err)
}

func (m *Member) subscribes(t *log.Topic) bool { return slices.Contains(m.topics, t) }
