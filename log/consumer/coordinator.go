package consumer

import (
	"errors"
	"slices"
	"sync"

	"github.com/furrow/furrow/log"
)

// coordinators has an entry for each group with a member that is not closed. One
// process owns a store, so this is all the coordination that a group needs.
var coordinators = struct {
	sync.Mutex // guards of, and each coordinator's members
	of         map[*log.Group]*coordinator
}{of: map[*log.Group]*coordinator{}}

// coordinator shares a group's partitions among the members that are consuming.
type coordinator struct {
	group   *log.Group
	store   *log.Store
	gate    *gate // that of all the store's groups
	members int

	mu       sync.Mutex // guards the rest, and is held while claiming
	active   []*Member
	assigned map[*log.Partition]*Member
	leased   map[*log.Partition]*lease // perhaps still to a member that has lost it
}

func openCoordinator(s *log.Store, g *log.Group) *coordinator {
	coordinators.Lock()
	defer coordinators.Unlock()
	c := coordinators.of[g]
	if c == nil {
		c = &coordinator{group: g, store: s, gate: gateOf(s), leased: map[*log.Partition]*lease{}}
		coordinators.of[g] = c
	}
	c.members++
	return c
}

// gateOf needs the lock of coordinators.
func gateOf(s *log.Store) *gate {
	for _, c := range coordinators.of {
		if c.store == s {
			return c.gate
		}
	}
	return new(gate)
}

func (c *coordinator) close() {
	coordinators.Lock()
	defer coordinators.Unlock()
	c.members--
	if c.members == 0 {
		delete(coordinators.of, c.group)
	}
}

// initOffsets records the group at the start of the partitions that are new to it, so
// that they count in its lag and retention knows of it.
func (c *coordinator) initOffsets(topics []*log.Topic) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var fresh []*log.Partition
	for _, t := range topics {
		for _, p := range t.Partitions() {
			if _, err := c.group.Progress(p); errors.Is(err, log.ErrNotFound) {
				fresh = append(fresh, p)
			} else if err != nil {
				return err
			}
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	claims, err := c.group.Claim(fresh...)
	for _, claim := range claims {
		claim.Release()
	}
	return err
}

func (c *coordinator) enter(m *Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active = append(c.active, m)
	c.reassign()
}

func (c *coordinator) leave(m *Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active = slices.DeleteFunc(c.active, func(other *Member) bool { return other == m })
	c.reassign()
}

// reassign shares out the partitions, and revokes the leases that are in the way.
func (c *coordinator) reassign() {
	var topics []*log.Topic
	number := map[*Member]int{}
	for i, m := range c.active {
		number[m] = i
		for _, t := range m.topics {
			if !slices.Contains(topics, t) {
				topics = append(topics, t)
			}
		}
	}
	subscribes := make([][]bool, len(c.active))
	partitions, owners := make([][]*log.Partition, len(topics)), make([][]int, len(topics))
	for t, topic := range topics {
		for i, m := range c.active {
			subscribes[i] = append(subscribes[i], m.subscribes(topic))
		}
		partitions[t] = topic.Partitions()
		for _, p := range partitions[t] {
			owner, ok := number[c.assigned[p]]
			if !ok {
				owner = nobody
			}
			owners[t] = append(owners[t], owner)
		}
	}
	assign(owners, subscribes)

	c.assigned = map[*log.Partition]*Member{}
	for t := range topics {
		for i, p := range partitions[t] {
			c.assigned[p] = c.active[owners[t][i]]
		}
	}
	for p, l := range c.leased {
		if c.assigned[p] != l.member {
			l.revoke()
		}
	}
	for _, m := range c.active {
		m.wake.notify()
	}
}

// revokeTruncated revokes m's leases whose partitions have been truncated. One that is not
// fetching, as when its window is full, has no other way to learn of that.
func (c *coordinator) revokeTruncated(m *Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.leased {
		if l.member == m && errors.Is(l.claim.Err(), log.ErrTruncated) {
			l.revoke()
		}
	}
}

// grant leases to m those of its partitions that nobody holds.
func (c *coordinator) grant(m *Member) ([]*lease, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var free []*log.Partition
	var topics []string
	for _, t := range m.topics {
		for _, p := range t.Partitions() {
			if c.assigned[p] == nil { // it has been added to the topic
				c.reassign()
			}
			if c.assigned[p] == m && c.leased[p] == nil {
				free, topics = append(free, p), append(topics, t.Name())
			}
		}
	}
	if len(free) == 0 {
		return nil, nil
	}
	claims, err := c.group.Claim(free...)
	if err != nil {
		return nil, err
	}
	leases := make([]*lease, len(free))
	for i, p := range free {
		leases[i] = newLease(m, topics[i], p, claims[i])
		c.leased[p] = leases[i]
	}
	return leases, nil
}

func (c *coordinator) release(l *lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.claim.Release()
	delete(c.leased, l.partition)
	if next := c.assigned[l.partition]; next != nil {
		next.wake.notify()
	}
}
