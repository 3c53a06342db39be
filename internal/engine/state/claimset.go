package state

import (
	"fmt"
	"sync"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/log/logerr"
)

// claimSet is the claims that are held. It is safe for concurrent use.
type claimSet struct {
	// mu also guards what changes in a claim. It may be taken within a view of the table,
	// and not the other way round.
	mu   sync.Mutex
	held map[place]*Claim
}

// add returns c. Claims are added only within a view of the table, so a place that the
// caller has found free there still is.
func (s *claimSet) add(c *Claim) *Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[c.place] = c
	return c
}

func (s *claimSet) find(at place) (c *Claim, lent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c = s.held[at]
	return c, c != nil && c.lent
}

func (s *claimSet) has(at place) bool {
	c, _ := s.find(at)
	return c != nil
}

func (s *claimSet) lend(at place) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.held[at]; c != nil {
		c.lent = true
	}
}

func (s *claimSet) whyRevoked(c *Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.revoked
}

func (s *claimSet) release(c *Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.revoked == nil { // a handler that is still running is to hear of a truncation
		c.revoked = fmt.Errorf("%w: the claim has been released", logerr.ErrClosed)
	}
	if s.held[c.place] == c {
		delete(s.held, c.place)
	}
}

// evict ends c, unless it has ended already.
func (s *claimSet) evict(c *Claim, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[c.place] == c {
		c.revoked = why
		delete(s.held, c.place)
	}
}

// revokeTruncated revokes the claims on p, which keep their places until they are released.
func (s *claimSet) revokeTruncated(p *partition.Writable, end int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at, c := range s.held {
		if at.Identity == p.ID() {
			c.revoked = fmt.Errorf("%w: %v was truncated at offset %d after the group had claimed it", logerr.ErrTruncated, p, end)
		}
	}
}

// tell lets edit add to the inbox of the claim at a place, if there is one, and wakes its holder.
func (s *claimSet) tell(at place, edit func(*inbox)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.held[at]; c != nil {
		edit(&c.inbox)
		c.inbox.notify()
	}
}

// emptyInbox returns what was in c's inbox, with a channel that is open.
func (s *claimSet) emptyInbox(c *Claim) inbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := c.inbox
	if in.changed == nil {
		in.changed = make(chan struct{})
	}
	c.inbox = inbox{changed: in.changed}
	return in
}
