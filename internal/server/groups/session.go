package groups

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
)

// Heartbeat answers Heartbeat. It is also how members hear of a pause, a reset or a truncation.
func (c *Coordinator) Heartbeat(_ context.Context, client *access.Client, req *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
	resp := &kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: client.CheckGroup(req.Group, access.Read)}
	if resp.ErrorCode == 0 {
		err := c.update(req.Group, func(g *group) error { return g.heartbeat(req) })
		resp.ErrorCode = c.code(req.Group, err)
	}
	return resp
}

func (g *group) heartbeat(req *kmsg.HeartbeatRequest) error {
	g.dissolveIfMoved()
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	m.renew()
	paused, err := g.isPaused()
	if err != nil {
		return err
	}
	if g.phase == stable && (paused != g.paused || m.stale) {
		g.rebalance()
	}
	if g.phase == preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave answers LeaveGroup.
func (c *Coordinator) Leave(_ context.Context, client *access.Client, req *kmsg.LeaveGroupRequest) *kmsg.LeaveGroupResponse {
	const versionWithMembers = 3
	resp := &kmsg.LeaveGroupResponse{Version: req.Version, ErrorCode: client.CheckGroup(req.Group, access.Read)}
	if resp.ErrorCode != 0 {
		return resp
	}
	err := c.update(req.Group, func(g *group) error {
		if req.Version < versionWithMembers {
			return g.leave(req.MemberID, nil)
		}
		for _, m := range req.Members {
			err := g.leave(m.MemberID, m.InstanceID)
			resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: access.Code(err)})
		}
		return nil
	})
	resp.ErrorCode = c.code(req.Group, err)
	return resp
}

// leave removes a member. An operator names a static one by its instance alone.
func (g *group) leave(id string, instance *string) error {
	if static := g.findStatic(orEmpty(instance)); static != nil && id == "" {
		id = static.id
	}
	m, err := g.find(id, instance)
	if err == nil {
		g.remove(m, kerr.UnknownMemberID)
	}
	return err
}
