package groups

import (
	"bytes"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
)

// Join answers JoinGroup, once all members have joined or run out of time. A new member whose
// ctx ends first is removed, since its client has no id with which to leave.
func (c *Coordinator) Join(ctx context.Context, client *access.Client, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	var resp kmsg.JoinGroupResponse
	code := client.CheckGroup(req.Group, access.Read)
	if code == 0 {
		var err error
		resp, err = c.join(ctx, client, req)
		code = c.code(req.Group, err)
	}
	if code != 0 {
		resp = kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1, Protocol: new(""), MemberID: req.MemberID}
	}
	resp.Version = req.Version
	return &resp
}

func (c *Coordinator) join(ctx context.Context, client *access.Client, req *kmsg.JoinGroupRequest) (kmsg.JoinGroupResponse, error) {
	if req.ProtocolType == "" || len(req.Protocols) == 0 || len(req.Protocols) > maxProtocols {
		return kmsg.JoinGroupResponse{}, access.Refuse(kerr.InconsistentGroupProtocol, "a member needs a protocol type, and 1 to %d protocols", maxProtocols)
	}
	p := profileOf(client, req)
	answer := newWaiter[kmsg.JoinGroupResponse]()
	var m *member
	err := c.update(req.Group, func(g *group) (err error) {
		g.dissolveIfMoved()
		m, err = c.admit(g, req, &p)
		if err != nil {
			return err
		}
		return g.join(m, req, &p, answer)
	})
	if err != nil {
		return kmsg.JoinGroupResponse{}, err
	}
	return answer.wait(ctx, func() {
		_ = c.update(req.Group, func(g *group) error { // it fails only once the member is gone anyway
			g.abandonJoin(m, answer, req.MemberID == "")
			return nil
		})
	})
}

// admit returns the member that a request is from, which may be new, or says why it may not join.
func (c *Coordinator) admit(g *group, req *kmsg.JoinGroupRequest, p *profile) (m *member, err error) {
	switch {
	case p.sessionTimeout < minSession || p.sessionTimeout > maxSession:
		return nil, access.Refuse(kerr.InvalidSessionTimeout, "the session timeout is %v, and not from %v to %v", p.sessionTimeout, minSession, maxSession)
	case p.size() > maxMemberBytes:
		return nil, access.Refuse(kerr.GroupMaxSizeReached, "a member's subscription has %d bytes, over the limit of %d", p.size(), maxMemberBytes)
	case req.MemberID != "":
		return g.find(req.MemberID, req.InstanceID)
	}
	if m := g.findStatic(p.instance); m != nil {
		return m, nil
	}
	switch {
	case len(g.members) >= c.limits.members:
		return nil, access.Refuse(kerr.GroupMaxSizeReached, "a group may have %d members", c.limits.members)
	case len(g.members) > 0:
		return new(member), nil
	case c.countActive() > c.limits.groups:
		return nil, access.Refuse(kerr.GroupMaxSizeReached, "%d groups may have members", c.limits.groups)
	}
	if err := c.checkRoom(g.stored, nil, kerr.GroupMaxSizeReached); err != nil {
		return nil, err
	}
	return new(member), g.reserve(kerr.InconsistentGroupProtocol)
}

// join gives m that profile, and sees that it is answered. A new member has no id yet.
func (g *group) join(m *member, req *kmsg.JoinGroupRequest, p *profile, answer waiter[kmsg.JoinGroupResponse]) error {
	others := slices.DeleteFunc(g.sortedMembers(), func(other *member) bool { return other == m })
	if len(commonProtocols(p, others)) == 0 {
		return access.Refuse(kerr.InconsistentGroupProtocol, "the member offers no protocol that all others do")
	}
	growth := p.size()
	if m.id != "" {
		growth -= m.size()
	}
	if err := g.memory.take(growth); err != nil {
		return err
	}
	stale := (req.MemberID == "" || m.stale) && p.ownsPartitions()
	keeps := !stale && !m.stale && g.keepsGeneration(m, req, p)
	m.profile, m.stale = *p, stale
	if req.MemberID == "" {
		g.rename(m)
	}
	m.interrupt(kerr.RebalanceInProgress) // its client has given that request up
	m.joining = answer
	if !keeps {
		g.rebalance()
		return nil
	}
	resp := g.joinResponse(m)
	resp.SkipAssignment = g.phase == stable && m.id == g.leader
	m.joining.answer(resp, nil)
	m.renew()
	return nil
}

// keepsGeneration reports whether m can join with that profile without a rebalance.
func (g *group) keepsGeneration(m *member, req *kmsg.JoinGroupRequest, p *profile) bool {
	const versionWithSkipAssignment = 9
	leads := m.id == g.leader
	switch {
	case m.id == "" || g.phase == preparing:
		return false
	case req.MemberID == "": // a static member has been restarted
		return g.phase == stable && (!leads || req.Version >= versionWithSkipAssignment) && m.subscribesSame(p)
	case g.phase == stable && leads: // which is how it asks for a rebalance, as when a topic has grown
		return false
	default: // it has missed the response
		return m.offersSame(p, bytes.Equal)
	}
}

// rename gives m a new id. That fences the client that has the old one.
func (g *group) rename(m *member) {
	m.interrupt(kerr.FencedInstanceID)
	old := m.id
	m.id = m.newID()
	delete(g.members, old)
	g.members[m.id] = m
	if old != "" && old == g.leader {
		g.leader = m.id
	}
}

// abandonJoin is for a member whose client has gone while it waited for that answer.
func (g *group) abandonJoin(m *member, answer waiter[kmsg.JoinGroupResponse], unnamed bool) {
	switch {
	case g.members[m.id] != m:
	case unnamed && m.instance == "":
		g.remove(m, kerr.UnknownMemberID)
	case m.joining == answer:
		m.joining = nil
		m.renew()
	}
}
