package groups

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// List answers ListGroups, with the groups that are stored or have members.
func (c *Coordinator) List(_ context.Context, client *access.Client, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	const groupType = "classic"
	names, err := store.StoreBehind(c.store).Groups.Names()
	resp := &kmsg.ListGroupsResponse{Version: req.Version, ErrorCode: c.code("", err)}
	if err != nil || !passes(req.TypesFilter, groupType) {
		return resp
	}
	for _, g := range c.active() {
		names = append(names, g.stored.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		g := c.describe(client, name)
		if g.ErrorCode == 0 && g.State != string(dead) && passes(req.StatesFilter, g.State) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: groupType})
		}
	}
	return resp
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(wanted, value) })
}

// Describe answers DescribeGroups, once for each name. A group that the process is consuming in
// is Stable, without members.
func (c *Coordinator) Describe(_ context.Context, client *access.Client, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := &kmsg.DescribeGroupsResponse{Version: req.Version}
	seen := map[string]bool{}
	for _, name := range req.Groups {
		if !seen[name] {
			described := c.describe(client, name)
			if req.IncludeAuthorizedOperations {
				described.AuthorizedOperations = client.GroupOperations(name)
			}
			resp.Groups = append(resp.Groups, described)
		}
		seen[name] = true
	}
	return resp
}

func (c *Coordinator) describe(client *access.Client, name string) kmsg.DescribeGroupsResponseGroup {
	result := kmsg.NewDescribeGroupsResponseGroup()
	result.Group, result.ErrorCode = name, client.CheckGroup(name, access.Describe)
	if result.ErrorCode != 0 {
		return result
	}
	hasMembers := c.view(name, func(g *group) { g.describe(&result) })
	if hasMembers {
		return result
	}
	state, err := c.storedPhase(name)
	result.State, result.ErrorCode = string(state), c.code(name, err)
	if state != dead {
		result.ProtocolType = consumerType
	}
	return result
}

// storedPhase returns the phase of a group that has no members here.
func (c *Coordinator) storedPhase(name string) (phase, error) {
	g, err := c.stored(name)
	if err != nil {
		return dead, err
	}
	stored, err := g.IsStored()
	switch {
	case !stored:
		return dead, err
	case g.IsClaimed():
		return stable, nil
	default:
		return empty, nil
	}
}

func (g *group) describe(result *kmsg.DescribeGroupsResponseGroup) {
	result.State, result.ProtocolType = string(g.phase), g.protocolType()
	for _, m := range g.sortedMembers() {
		described := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instanceID(), ClientID: m.clientID, ClientHost: "/" + m.host}
		if g.phase == stable {
			result.Protocol, described.MemberAssignment = g.protocol, m.assignment
			described.ProtocolMetadata, _ = m.metadata(g.protocol)
		}
		result.Members = append(result.Members, described)
	}
}

// Delete answers DeleteGroups.
func (c *Coordinator) Delete(_ context.Context, client *access.Client, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	resp := &kmsg.DeleteGroupsResponse{Version: req.Version}
	for _, name := range req.Groups {
		code := client.CheckGroup(name, access.Manage)
		if code == 0 {
			code = c.code(name, c.update(name, (*group).delete))
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: code})
	}
	return resp
}

func (g *group) delete() error {
	err := g.stored.Delete()
	switch {
	case errors.Is(err, log.ErrConflict):
		return kerr.NonEmptyGroup
	case errors.Is(err, log.ErrNotFound):
		return kerr.GroupIDNotFound
	default:
		return err
	}
}
