package groups

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// commit is what one request asks to store.
type commit struct {
	offsets store.Offsets
	refused map[*store.Partition]int16 // taken out of offsets, with that code
}

// Commit answers OffsetCommit, with one durable commit of all the offsets that are valid.
func (c *Coordinator) Commit(_ context.Context, client *access.Client, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	resp := &kmsg.OffsetCommitResponse{Version: req.Version, Topics: make([]kmsg.OffsetCommitResponseTopic, len(req.Topics))}
	groupCode := client.CheckGroup(req.Group, access.Read)
	asked := commit{store.Offsets{}, map[*store.Partition]int16{}}
	pending := map[*int16]*store.Partition{} // the codes that depend on the commit
	for i, t := range req.Topics {
		results := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: t.Topic, Partitions: results}
		topic, topicCode := client.Topic(t.Topic, access.Read)
		for j, sent := range t.Partitions {
			p, code := partitionOf(topic, cmp.Or(groupCode, topicCode), sent.Partition)
			metadata := orEmpty(sent.Metadata)
			if code == 0 && len(metadata) > maxOffsetMetadata {
				code = kerr.OffsetMetadataTooLarge.Code
			}
			results[j] = kmsg.OffsetCommitResponseTopicPartition{Partition: sent.Partition, ErrorCode: code}
			if code == 0 {
				asked.offsets[p] = state.Position{Offset: sent.Offset, Label: state.Label{Metadata: metadata}}
				pending[&results[j].ErrorCode] = p
			}
		}
	}
	if len(pending) == 0 {
		return resp
	}
	code := c.code(req.Group, c.commit(req, asked))
	for result, p := range pending {
		*result = cmp.Or(code, asked.refused[p])
	}
	return resp
}

// partitionOf returns a partition of a topic that was looked up with that code.
func partitionOf(topic *log.Topic, code int16, id int32) (*store.Partition, int16) {
	if code != 0 {
		return nil, code
	}
	p, err := topic.Partition(int(id))
	if err != nil {
		return nil, access.Code(err)
	}
	return store.PartitionBehind(p), 0
}

func (c *Coordinator) commit(req *kmsg.OffsetCommitRequest, asked commit) error {
	if req.Generation < 0 {
		return c.update(req.Group, func(g *group) error { return c.commitFromOutside(g, asked) })
	}
	err := error(kerr.UnknownMemberID)
	c.view(req.Group, func(g *group) { err = c.commitAsMember(g, req, asked) })
	if !errors.Is(err, log.ErrTruncated) {
		return err
	}
	return c.update(req.Group, func(g *group) error {
		g.dissolveIfMoved()
		return kerr.UnknownMemberID
	})
}

func (c *Coordinator) commitAsMember(g *group, req *kmsg.OffsetCommitRequest, asked commit) error {
	m, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	if g.phase == completing || m.stale {
		return kerr.RebalanceInProgress
	}
	return c.storeOffsets(g, asked)
}

// commitFromOutside is for a tool, or a consumer that assigns itself partitions.
func (c *Coordinator) commitFromOutside(g *group, asked commit) error {
	if len(g.members) > 0 {
		return kerr.UnknownMemberID
	}
	if err := g.reserve(kerr.UnknownMemberID); err != nil {
		return err
	}
	return c.storeOffsets(g, asked)
}

func (c *Coordinator) storeOffsets(g *group, asked commit) error {
	oversized, err := c.oversized(g.stored, asked.offsets)
	if err != nil {
		return err
	}
	for _, p := range oversized {
		asked.refuse(p, kerr.OffsetMetadataTooLarge)
	}
	for p, to := range asked.offsets {
		// Kafka stores any number. One beyond the end would skip the records that come to fill the gap.
		if to.Offset < 0 || to.Offset > p.Engine.End() {
			asked.refuse(p, kerr.OffsetOutOfRange)
		}
	}
	if len(asked.offsets) == 0 {
		return g.reservation.Err()
	}
	if err := c.checkRoom(g.stored, slices.Collect(maps.Keys(asked.offsets)), kerr.PolicyViolation); err != nil {
		return err
	}
	return g.reservation.Commit(asked.offsets)
}

func (c commit) refuse(p *store.Partition, why *kerr.Error) {
	delete(c.offsets, p)
	c.refused[p] = why.Code
}
