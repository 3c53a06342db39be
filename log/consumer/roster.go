package consumer

import (
	"errors"
	"slices"
	"sync"

	"github.com/furrow/furrow/log"
)

// rosters has an entry for each group with a member that is not closed. One
// process owns a store, so this is all the coordination that a group needs.
var rosters = struct {
	sync.Mutex // guards of, and each roster's members
	of         map[*log.Group]*roster
}{of: map[*log.Group]*roster{}}

// roster shares a group's partitions among the members that are consuming.
type roster struct {
	group   *log.Group
	members int

	mu       sync.Mutex // guards the rest, and is held while claiming
	active   []*Member
	assigned map[*log.Partition]*Member
	leased   map[*log.Partition]*lease // perhaps still to a member that has lost it
}

func openRoster(g *log.Group) *roster {
	rosters.Lock()
	defer rosters.Unlock()
	r := rosters.of[g]
	if r == nil {
		r = &roster{group: g, leased: map[*log.Partition]*lease{}}
		rosters.of[g] = r
	}
	r.members++
	return r
}

func (r *roster) close() {
	rosters.Lock()
	defer rosters.Unlock()
	r.members--
	if r.members == 0 {
		delete(rosters.of, r.group)
	}
}

// enrol records the group at the start of the partitions that are new to it, so
// that they count in its lag and retention knows of it.
func (r *roster) enrol(topics []*log.Topic) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var fresh []*log.Partition
	for _, t := range topics {
		for _, p := range t.Partitions() {
			if _, err := r.group.Progress(p); errors.Is(err, log.ErrNotFound) {
				fresh = append(fresh, p)
			} else if err != nil {
				return err
			}
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	claims, err := r.group.Claim(fresh...)
	for _, c := range claims {
		c.Release()
	}
	return err
}

func (r *roster) enter(m *Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active = append(r.active, m)
	r.reassign()
}

func (r *roster) leave(m *Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active = slices.DeleteFunc(r.active, func(other *Member) bool { return other == m })
	r.reassign()
}

// reassign shares out the partitions, and revokes the leases that are in the way.
func (r *roster) reassign() {
	var topics []*log.Topic
	number := map[*Member]int{}
	for i, m := range r.active {
		number[m] = i
		for _, t := range m.topics {
			if !slices.Contains(topics, t) {
				topics = append(topics, t)
			}
		}
	}
	subscribes := make([][]bool, len(r.active))
	partitions, owners := make([][]*log.Partition, len(topics)), make([][]int, len(topics))
	for t, topic := range topics {
		for i, m := range r.active {
			subscribes[i] = append(subscribes[i], m.subscribes(topic))
		}
		partitions[t] = topic.Partitions()
		for _, p := range partitions[t] {
			owner, ok := number[r.assigned[p]]
			if !ok {
				owner = nobody
			}
			owners[t] = append(owners[t], owner)
		}
	}
	assign(owners, subscribes)

	r.assigned = map[*log.Partition]*Member{}
	for t := range topics {
		for i, p := range partitions[t] {
			r.assigned[p] = r.active[owners[t][i]]
		}
	}
	for p, l := range r.leased {
		if r.assigned[p] != l.member {
			l.revoke()
		}
	}
	for _, m := range r.active {
		m.wake.raise()
	}
}

// revokeVoid revokes m's leases whose partitions have been cut. One that is not
// fetching, as when its window is full, has no other way to learn of that.
func (r *roster) revokeVoid(m *Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.leased {
		if l.member == m && errors.Is(l.claim.Err(), log.ErrTruncated) {
			l.revoke()
		}
	}
}

// grant leases to m those of its partitions that nobody holds.
func (r *roster) grant(m *Member) ([]*lease, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var free []*log.Partition
	var topics []string
	for _, t := range m.topics {
		for _, p := range t.Partitions() {
			if r.assigned[p] == nil { // it has been added to the topic
				r.reassign()
			}
			if r.assigned[p] == m && r.leased[p] == nil {
				free, topics = append(free, p), append(topics, t.Name())
			}
		}
	}
	if len(free) == 0 {
		return nil, nil
	}
	claims, err := r.group.Claim(free...)
	if err != nil {
		return nil, err
	}
	leases := make([]*lease, len(free))
	for i, p := range free {
		leases[i] = newLease(m, topics[i], p, claims[i])
		r.leased[p] = leases[i]
	}
	return leases, nil
}

func (r *roster) release(l *lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l.claim.Release()
	delete(r.leased, l.partition)
	if next := r.assigned[l.partition]; next != nil {
		next.wake.raise()
	}
}
