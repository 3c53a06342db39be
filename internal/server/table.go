package server

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
)

// api is a kind of request that is offered.
type api struct {
	key      kmsg.Key
	min, max int16 // versions
	answer   handler
}

// handler carries out a request and sends its response. An error ends the connection, and ctx ends with that.
type handler func(ctx context.Context, c *conn, r *request) error

// table returns all that is offered. No version has topic ids.
func (s *server) table() map[kmsg.Key]api {
	list := []api{
		{kmsg.ApiVersions, 0, 4, answerVersions},
		{kmsg.SASLHandshake, 0, 1, handle(refuseHandshake)}, // these two are for a login that is not due
		{kmsg.SASLAuthenticate, 0, 2, handle(refuseAuthenticate)},
		{kmsg.Metadata, 0, 9, findNamedTopics(inTurn(answerMetadata))},
		{kmsg.FindCoordinator, 0, 4, answerCoordinator},

		// Only from version 3 can a batch be in the format that is stored, but librdkafka does not
		// compress unless version 0 is offered. A Produce is carried out as it is read.
		{kmsg.Produce, 0, 9, nil},
		{kmsg.InitProducerID, 0, 4, handle(initProducerID)},
		{kmsg.Fetch, 4, 12, answerFetch},
		{kmsg.ListOffsets, 1, 7, handle(s.listOffsets)},

		{kmsg.JoinGroup, 0, 9, answerJoin},
		{kmsg.SyncGroup, 0, 5, handle(s.groups.Sync)},
		{kmsg.Heartbeat, 0, 4, handle(s.groups.Heartbeat)},
		{kmsg.LeaveGroup, 0, 5, handle(s.groups.Leave)},
		{kmsg.OffsetCommit, 0, 8, handle(s.groups.Commit)},
		{kmsg.OffsetFetch, 0, 7, inTurn(handle(s.groups.FetchOffsets))},
		{kmsg.OffsetDelete, 0, 0, handle(s.groups.DeleteOffsets)},
		{kmsg.ListGroups, 0, 5, inTurn(handle(s.groups.List))},
		{kmsg.DescribeGroups, 0, 5, inTurn(handle(s.groups.Describe))},
		{kmsg.DeleteGroups, 0, 2, handle(s.groups.Delete)},

		{kmsg.CreateTopics, 0, 6, handle(s.topics.Create)},
		{kmsg.CreatePartitions, 0, 3, handle(s.topics.AddPartitions)},
		{kmsg.DeleteTopics, 0, 5, handle(s.topics.Delete)},
		{kmsg.DeleteRecords, 0, 2, handle(s.topics.DeleteRecords)},
		{kmsg.DescribeConfigs, 0, 4, inTurn(handle(s.topics.DescribeConfigs))},
		{kmsg.AlterConfigs, 0, 2, handle(s.topics.ReplaceConfigs)},
		{kmsg.IncrementalAlterConfigs, 0, 1, handle(s.topics.ChangeConfigs)},
	}
	table := map[kmsg.Key]api{}
	for _, a := range list {
		table[a.key] = a
	}
	return table
}

// handle makes a handler of a function from a request to its response. The response's version is set for it.
func handle[Request kmsg.Request, Response kmsg.Response](serve func(context.Context, *access.Client, Request) Response) handler {
	return func(ctx context.Context, c *conn, r *request) error {
		return c.reply(r, serve(ctx, r.client, r.body.(Request)))
	}
}

// inTurn is for a request whose response may be far larger than its claim. It waits while the budget is
// overdrawn, so that clients that do not read their responses cannot have more and more of them built.
// Each kind of request has turns of its own, so that a flood of one does not queue before the others.
func inTurn(answer handler) handler {
	building := make(turns, maxTurns)
	return func(ctx context.Context, c *conn, r *request) error {
		r.endTurn = building.take()
		defer r.endTurn()
		if err := c.buffers.awaitCredit(ctx); err != nil || ctx.Err() != nil {
			return errGone
		}
		return answer(ctx, c, r)
	}
}

// answerJoin keeps only the memory that the request has turned out to need. It waits for those of all
// other members, which could not be read if each kept what the worst request of its size would take.
func answerJoin(ctx context.Context, c *conn, r *request) error {
	req := r.body.(*kmsg.JoinGroupRequest)
	req.UnknownTags = kmsg.Tags{}
	for i := range req.Protocols {
		req.Protocols[i].UnknownTags = kmsg.Tags{}
	}
	r.keep(2*r.size + len(req.Protocols)*resultBytes) // the frame, and the strings that are copied from it
	return c.reply(r, c.groups.Join(ctx, r.client, req))
}

func (a api) offers(version int16) bool { return a.min <= version && version <= a.max }

// answerVersions answers a version that is too new in version 0, with which the client can choose another.
func answerVersions(_ context.Context, c *conn, r *request) error {
	resp := kmsg.NewPtrApiVersionsResponse()
	if !r.api.offers(r.version) {
		r.version, resp.ErrorCode = 0, kerr.UnsupportedVersion.Code
	}
	for _, key := range slices.Sorted(maps.Keys(c.apis)) {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MinVersion: c.apis[key].min, MaxVersion: c.apis[key].max})
	}
	return c.reply(r, resp)
}
