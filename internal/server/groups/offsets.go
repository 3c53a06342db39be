package groups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
)

type topicPartition struct {
	topic string
	id    int32
}

// committed is the offsets that a group has committed.
type committed map[topicPartition]state.Position

// FetchOffsets answers OffsetFetch. Where nothing is committed, even in a topic that does not
// exist, the offset is -1.
func (c *Coordinator) FetchOffsets(_ context.Context, client *access.Client, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	resp := &kmsg.OffsetFetchResponse{Version: req.Version, ErrorCode: client.CheckGroup(req.Group, access.Describe)}
	var offsets committed
	if resp.ErrorCode == 0 {
		var err error
		offsets, err = c.committed(req.Group)
		resp.ErrorCode = c.code(req.Group, err)
	}
	asked := req.Topics
	if asked == nil {
		asked = offsets.topics(client)
	}
	for _, t := range asked {
		code := cmp.Or(resp.ErrorCode, client.CheckTopic(t.Topic, access.Describe))
		result := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, id := range t.Partitions {
			p := kmsg.OffsetFetchResponseTopicPartition{Partition: id, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
			key := topicPartition{t.Topic, id}
			if at, ok := offsets[key]; ok && code == 0 {
				p.Offset, p.Metadata = at.Offset, new(at.Metadata)
				offsets[key] = state.Position{Offset: at.Offset} // or a small request that repeats itself gets a huge response
			}
			result.Partitions = append(result.Partitions, p)
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (c *Coordinator) committed(name string) (committed, error) {
	g, err := c.stored(name)
	if err != nil {
		return nil, err
	}
	stored, err := g.Offsets()
	offsets := committed{}
	for p, at := range stored {
		if !at.Uncommitted {
			offsets[topicPartition{p.Topic, int32(p.ID)}] = at
		}
	}
	return offsets, err
}

// topics returns the partitions that have an offset, in order, of the topics that the client may see.
func (offsets committed) topics(client *access.Client) (topics []kmsg.OffsetFetchRequestTopic) {
	inOrder := func(a, b topicPartition) int {
		return cmp.Or(strings.Compare(a.topic, b.topic), cmp.Compare(a.id, b.id))
	}
	for _, p := range slices.SortedFunc(maps.Keys(offsets), inOrder) {
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.topic {
			topics = append(topics, kmsg.OffsetFetchRequestTopic{Topic: p.topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.id)
	}
	return slices.DeleteFunc(topics, func(t kmsg.OffsetFetchRequestTopic) bool { return client.CheckTopic(t.Topic, access.Describe) != 0 })
}

// DeleteOffsets answers OffsetDelete. The group holds retention back at the start of those
// partitions, until it has no offset left in their topic.
func (c *Coordinator) DeleteOffsets(_ context.Context, client *access.Client, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	resp := &kmsg.OffsetDeleteResponse{Version: req.Version, ErrorCode: client.CheckGroup(req.Group, access.Manage)}
	if resp.ErrorCode != 0 {
		return resp
	}
	found := map[*int16]*store.Partition{}
	for _, t := range req.Topics {
		results := make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: results})
		topic, topicCode := client.Topic(t.Topic, access.Read)
		for i, asked := range t.Partitions {
			p, code := partitionOf(topic, topicCode, asked.Partition)
			results[i] = kmsg.OffsetDeleteResponseTopicPartition{Partition: asked.Partition, ErrorCode: code}
			if code == 0 {
				found[&results[i].ErrorCode] = p
			}
		}
	}
	err := c.update(req.Group, func(g *group) error { return g.deleteOffsets(found) })
	resp.ErrorCode = c.code(req.Group, err)
	if err != nil {
		resp.Topics = nil
	}
	return resp
}

// deleteOffsets sets the codes of the partitions that it refuses.
func (g *group) deleteOffsets(partitions map[*int16]*store.Partition) error {
	g.dissolveIfMoved()
	stored, err := g.stored.Offsets()
	switch {
	case err != nil:
		return err
	case len(g.members) == 0 && len(stored) == 0:
		return kerr.GroupIDNotFound
	case len(g.members) > 0 && g.protocolType() != consumerType:
		return kerr.NonEmptyGroup
	}
	if err := g.reserve(kerr.NonEmptyGroup); err != nil {
		return err
	}
	subscribed := g.subscriptions()
	var chosen []*store.Partition
	for code, p := range partitions {
		if subscribed[p.Topic] {
			*code = kerr.GroupSubscribedToTopic.Code
		} else if _, reads := stored[p]; reads {
			chosen = append(chosen, p)
		}
	}
	if len(chosen) == 0 {
		return nil
	}
	return g.reservation.Uncommit(chosen)
}
