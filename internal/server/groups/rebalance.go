package groups

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rebalance has all members join again, unless they are at it.
func (g *group) rebalance() {
	if g.phase == preparing {
		return
	}
	g.enter(preparing)
	for _, m := range g.members {
		g.memory.give(len(m.assignment))
		m.assignment = nil
		if m.syncing != nil {
			m.syncing.answer(kmsg.SyncGroupResponse{}, kerr.RebalanceInProgress)
			m.renew()
		}
	}
}

// enter begins a phase of a rebalance, for which the members have the longest of their timeouts.
func (g *group) enter(next phase) {
	var timeout time.Duration
	for _, m := range g.members {
		timeout = max(timeout, m.rebalanceTimeout)
	}
	g.phase, g.deadline = next, time.Now().Add(timeout)
}

// advance removes the members that have run out of time, and begins the next generation once
// all others have joined.
func (g *group) advance() {
	now := time.Now()
	overdue := !g.deadline.IsZero() && !now.Before(g.deadline)
	var late []*member
	for _, m := range g.members {
		if overdue && g.awaits(m) || !m.isWaiting() && !now.Before(m.expires) {
			late = append(late, m)
		}
	}
	if overdue {
		g.deadline = time.Time{}
	}
	for _, m := range late {
		g.remove(m, kerr.UnknownMemberID)
	}
	if g.phase != preparing || len(g.members) == 0 {
		return
	}
	for _, m := range g.members {
		if g.awaits(m) {
			return
		}
	}
	g.beginGeneration()
}

// awaits reports whether m has yet to do its part in the present phase.
func (g *group) awaits(m *member) bool {
	if g.phase == preparing {
		return m.joining == nil
	}
	return !m.synced
}

// nextDeadline returns when advance may next have something to do.
func (g *group) nextDeadline() time.Time {
	next := g.deadline
	for _, m := range g.members {
		if !m.isWaiting() && (next.IsZero() || m.expires.Before(next)) {
			next = m.expires
		}
	}
	return next
}

func (g *group) beginGeneration() {
	members := g.sortedMembers()
	if g.members[g.leader] == nil {
		g.leader = members[0].id
	}
	g.generation = g.generation%math.MaxInt32 + 1
	g.protocol = elect(members)
	g.enter(completing)
	for _, m := range members {
		m.synced = false
		m.joining.answer(g.joinResponse(m), nil)
		m.renew()
	}
}

// elect returns the protocol that most members prefer, among those that all offer.
func elect(members []*member) (elected string) {
	common := commonProtocols(&members[0].profile, members)
	votes := map[string]int{}
	most := 0
	for _, m := range members {
		for _, offer := range m.protocols {
			if !common[offer.Name] {
				continue
			}
			votes[offer.Name]++
			if votes[offer.Name] > most {
				elected, most = offer.Name, votes[offer.Name]
			}
			break
		}
	}
	return elected
}

// commonProtocols returns those of p's protocols that all the members offer too.
func commonProtocols(p *profile, members []*member) map[string]bool {
	common := map[string]bool{}
	for _, offer := range p.protocols {
		common[offer.Name] = true
	}
	for _, m := range members {
		for name := range common {
			if _, offered := m.metadata(name); !offered || m.protocolType != p.protocolType {
				delete(common, name)
			}
		}
	}
	return common
}

// joinResponse tells m of the present generation.
func (g *group) joinResponse(m *member) kmsg.JoinGroupResponse {
	resp := kmsg.JoinGroupResponse{Generation: g.generation, ProtocolType: new(m.protocolType), Protocol: new(g.protocol), LeaderID: g.leader, MemberID: m.id}
	if m.id != g.leader {
		return resp
	}
	for _, other := range g.sortedMembers() {
		metadata, _ := other.metadata(g.protocol)
		resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{MemberID: other.id, InstanceID: other.instanceID(), ProtocolMetadata: metadata})
	}
	return resp
}
