package groups

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
)

// Sync answers SyncGroup, once the leader has sent the assignments. By then the group holds
// retention back in the member's topics.
func (c *Coordinator) Sync(ctx context.Context, client *access.Client, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	var resp kmsg.SyncGroupResponse
	code := client.CheckGroup(req.Group, access.Read)
	if code == 0 {
		var err error
		resp, err = c.sync(ctx, req)
		if err == nil && *resp.ProtocolType == consumerType {
			err = c.hold(req, readable(client, assignedTopics(resp.MemberAssignment)))
		}
		code = c.code(req.Group, err)
	}
	if code != 0 {
		resp = kmsg.SyncGroupResponse{ErrorCode: code}
	}
	resp.Version = req.Version
	return &resp
}

func (c *Coordinator) sync(ctx context.Context, req *kmsg.SyncGroupRequest) (kmsg.SyncGroupResponse, error) {
	answer := newWaiter[kmsg.SyncGroupResponse]()
	err := c.update(req.Group, func(g *group) error {
		g.dissolveIfMoved()
		return g.sync(req, answer)
	})
	if err != nil {
		return kmsg.SyncGroupResponse{}, err
	}
	return answer.wait(ctx, func() {
		_ = c.update(req.Group, func(g *group) error { // it fails only once the member is gone anyway
			if m := g.members[req.MemberID]; m != nil && m.syncing == answer {
				m.syncing = nil
				m.renew()
			}
			return nil
		})
	})
}

func (g *group) sync(req *kmsg.SyncGroupRequest, answer waiter[kmsg.SyncGroupResponse]) error {
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case req.ProtocolType != nil && *req.ProtocolType != m.protocolType, req.Protocol != nil && *req.Protocol != g.protocol:
		return kerr.InconsistentGroupProtocol
	case g.phase == preparing:
		return kerr.RebalanceInProgress
	case g.phase == completing && m.id == g.leader:
		if err := g.assign(req.GroupAssignment); err != nil {
			return err
		}
	}
	m.interrupt(kerr.RebalanceInProgress) // its client has given that request up
	m.syncing, m.synced = answer, true
	if g.phase == stable {
		g.answerSyncs()
	}
	return nil
}

// assign takes the leader's assignments. Stale consumers, and all of a paused group, get no partitions.
func (g *group) assign(sent []kmsg.SyncGroupRequestGroupAssignment) error {
	paused, err := g.isPaused()
	if err != nil {
		return err
	}
	assignments := map[*member][]byte{}
	for _, a := range sent {
		if len(a.MemberAssignment) > maxMemberBytes {
			return access.Refuse(kerr.GroupMaxSizeReached, "an assignment has %d bytes, over the limit of %d", len(a.MemberAssignment), maxMemberBytes)
		}
		if m := g.members[a.MemberID]; m != nil {
			assignments[m] = a.MemberAssignment
		}
	}
	size := 0
	for m := range assignments {
		if paused || m.stale {
			assignments[m] = withoutPartitions(assignments[m])
		}
		size += len(assignments[m])
	}
	if err := g.memory.take(size); err != nil {
		return err
	}
	for m, assignment := range assignments {
		m.assignment = bytes.Clone(assignment)
	}
	g.phase, g.paused = stable, paused
	g.reservation.DropDeleted(g.assignedTopics())
	return nil
}

func (g *group) isPaused() (bool, error) {
	if g.protocolType() != consumerType {
		return false, nil
	}
	return g.stored.IsPaused()
}

// assignedTopics returns the topics of which any member has a partition.
func (g *group) assignedTopics() map[string]bool {
	all := map[string]bool{}
	for _, m := range g.members {
		for _, t := range assignedTopics(m.assignment) {
			all[t.Topic] = true
		}
	}
	return all
}

func (g *group) answerSyncs() {
	for _, m := range g.members {
		if m.syncing != nil {
			m.syncing.answer(kmsg.SyncGroupResponse{ProtocolType: new(m.protocolType), Protocol: new(g.protocol), MemberAssignment: m.assignment}, nil)
			m.renew()
		}
	}
}

// readable returns those of the partitions that exist, and that the client may read.
func readable(client *access.Client, assigned []kmsg.ConsumerMemberAssignmentTopic) (partitions []*store.Partition) {
	for _, t := range assigned {
		topic, code := client.Topic(t.Topic, access.Read)
		for _, id := range t.Partitions {
			if p, code := partitionOf(topic, code, id); code == 0 {
				partitions = append(partitions, p)
			}
		}
	}
	return partitions
}

// hold has the group watch a member's partitions, before that learns its offsets in them.
func (c *Coordinator) hold(req *kmsg.SyncGroupRequest, partitions []*store.Partition) error {
	err := error(kerr.UnknownMemberID)
	c.view(req.Group, func(g *group) {
		_, err = g.find(req.MemberID, req.InstanceID)
		if err == nil {
			err = c.checkRoom(g.stored, partitions, kerr.GroupMaxSizeReached)
		}
		if err == nil {
			err = g.reservation.Hold(partitions)
		}
	})
	return err
}
