package topics

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

// unset is Kafka's partition count or replication factor that leaves the choice to the broker.
const unset = -1

// Create answers CreateTopics. The topics are durable and ready by then, whatever the timeout.
func (m *Manager) Create(ctx context.Context, client *access.Client, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	resp := &kmsg.CreateTopicsResponse{Version: req.Version}
	m.grow(func(room *room) {
		for asked, err := range distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
			var cfg store.Config
			err = cmp.Or(err, ctx.Err(), allow(client, asked.Topic, access.Manage))
			if err == nil {
				cfg, err = m.configFor(asked)
			}
			if err == nil {
				err = m.create(room, asked.Topic, cfg, req.ValidateOnly)
			}
			resp.Topics = append(resp.Topics, m.created(asked.Topic, cfg, err))
		}
	})
	return resp
}

// CreateMissing creates a topic with the defaults, unless it exists, for a client that may.
func (m *Manager) CreateMissing(name string) (err error) {
	m.grow(func(room *room) { err = m.create(room, name, m.defaults, false) })
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

func (m *Manager) create(room *room, name string, cfg store.Config, dryRun bool) error {
	err := m.topics.CreateNew(name, cfg, true)
	if err == nil && dryRun {
		err = room.take(cfg.Partitions, func() error { return nil })
	} else if err == nil {
		err = room.take(cfg.Partitions, func() error { return m.topics.CreateNew(name, cfg, false) })
	}
	switch {
	case errors.Is(err, log.ErrConflict):
		return access.Refuse(kerr.TopicAlreadyExists, "topic %q already exists", name)
	case errors.Is(err, log.ErrInvalid): // the settings have been checked
		return access.Refuse(kerr.InvalidTopicException, "%v", err)
	default:
		return err
	}
}

func (m *Manager) configFor(asked kmsg.CreateTopicsRequestTopic) (cfg store.Config, err error) {
	cfg.Partitions, err = m.partitionsFor(asked)
	if err != nil {
		return cfg, err
	}
	var changes []change
	for _, c := range asked.Configs {
		changes = append(changes, change{c.Name, kmsg.IncrementalAlterConfigOpSet, c.Value})
	}
	cfg.Settings, err = apply(m.defaults.Settings, m.defaults.Settings, changes)
	return cfg, err
}

func (m *Manager) partitionsFor(asked kmsg.CreateTopicsRequestTopic) (int, error) {
	n := int(asked.NumPartitions)
	switch assigned := asked.ReplicaAssignment; {
	case len(assigned) > 0 && (n != unset || asked.ReplicationFactor != unset):
		return 0, access.Refuse(kerr.InvalidRequest, "with an assignment of replicas, the partition count and the replication factor must be -1")
	case len(assigned) > 0:
		return len(assigned), cmp.Or(checkCount(len(assigned)), checkAssignment(assigned))
	case asked.ReplicationFactor != 1 && asked.ReplicationFactor != unset:
		return 0, access.Refuse(kerr.InvalidReplicationFactor, "the replication factor is %d, and must be 1 or -1: this is one node", asked.ReplicationFactor)
	case n == unset:
		return m.defaults.Partitions, nil
	default:
		return n, checkCount(n)
	}
}

func checkCount(n int) error {
	if n < 1 || n > catalog.MaxPartitions {
		return access.Refuse(kerr.InvalidPartitions, "a topic has 1 to %d partitions, and not %d", catalog.MaxPartitions, n)
	}
	return nil
}

func checkAssignment(assigned []kmsg.CreateTopicsRequestTopicReplicaAssignment) error {
	seen := make([]bool, len(assigned))
	for _, a := range assigned {
		if a.Partition < 0 || int(a.Partition) >= len(seen) || seen[a.Partition] {
			return access.Refuse(kerr.InvalidReplicaAssignment, "the partitions must be numbered from 0 to %d", len(seen)-1)
		}
		seen[a.Partition] = true
		if err := checkReplicas(a.Replicas); err != nil {
			return err
		}
	}
	return nil
}

func checkReplicas(replicas []int32) error {
	if len(replicas) != 1 || replicas[0] != access.NodeID {
		return access.Refuse(kerr.InvalidReplicaAssignment, "a partition's one replica must be node %d: there is no other", access.NodeID)
	}
	return nil
}

func (m *Manager) created(name string, cfg store.Config, err error) kmsg.CreateTopicsResponseTopic {
	result := kmsg.NewCreateTopicsResponseTopic()
	result.Topic = name
	result.ErrorCode, result.ErrorMessage = m.outcome(err)
	if err != nil {
		return result
	}
	result.NumPartitions, result.ReplicationFactor = int32(cfg.Partitions), 1
	for _, c := range describe(cfg.Settings, m.defaults.Settings) {
		result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, ReadOnly: c.ReadOnly, Source: int8(c.Source)})
	}
	return result
}

// AddPartitions answers CreatePartitions.
func (m *Manager) AddPartitions(ctx context.Context, client *access.Client, req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	resp := &kmsg.CreatePartitionsResponse{Version: req.Version}
	m.grow(func(room *room) {
		for asked, err := range distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
			err = cmp.Or(err, ctx.Err())
			if err == nil {
				err = m.addPartitions(room, client, asked, req.ValidateOnly)
			}
			code, message := m.outcome(err)
			resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: asked.Topic, ErrorCode: code, ErrorMessage: message})
		}
	})
	return resp
}

func (m *Manager) addPartitions(room *room, client *access.Client, asked kmsg.CreatePartitionsRequestTopic, dryRun bool) error {
	t, err := m.lookUp(client, asked.Topic, access.Manage)
	if err != nil {
		return err
	}
	if err := checkCount(int(asked.Count)); err != nil {
		return err
	}
	count := t.Layout().Config.Partitions
	added := int(asked.Count) - count
	switch {
	case count == 0:
		return access.Refuse(kerr.InvalidPartitions, "the store holds only some of the topic's partitions")
	case added < 1:
		return access.Refuse(kerr.InvalidPartitions, "the topic has %d partitions, and %d would be no more", count, asked.Count)
	case len(asked.Assignment) > 0 && len(asked.Assignment) != added:
		return access.Refuse(kerr.InvalidReplicaAssignment, "%d partitions are added, and %d assigned", added, len(asked.Assignment))
	}
	for _, a := range asked.Assignment {
		if err := checkReplicas(a.Replicas); err != nil {
			return err
		}
	}
	if dryRun {
		return room.take(added, m.topics.Writable)
	}
	return room.take(added, func() error { return m.topics.AddPartitions(t, added) })
}
