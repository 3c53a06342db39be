package groups

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerType is the protocol type whose subscriptions and assignments name topics. Those of
// others, such as Kafka Connect's, are only passed on.
const consumerType = "consumer"

// subscribedTopics returns them in order, or false if metadata is no subscription.
func subscribedTopics(metadata []byte) (topics []string, ok bool) {
	var subscription kmsg.ConsumerMemberMetadata
	err := subscription.ReadFrom(metadata)
	slices.Sort(subscription.Topics)
	return subscription.Topics, err == nil
}

// subscribesSame is offersSame, whatever a consumer says of the partitions that it has had.
func (p *profile) subscribesSame(other *profile) bool {
	return p.offersSame(other, func(a, b []byte) bool {
		ours, oursOK := subscribedTopics(a)
		theirs, theirsOK := subscribedTopics(b)
		if p.protocolType != consumerType || !oursOK || !theirsOK {
			return bytes.Equal(a, b)
		}
		return slices.Equal(ours, theirs)
	})
}

// ownsPartitions reports whether a consumer says that it has kept partitions, as cooperative ones do.
func (p *profile) ownsPartitions() bool {
	return p.protocolType == consumerType && slices.ContainsFunc(p.protocols, func(offer kmsg.JoinGroupRequestProtocol) bool {
		var subscription kmsg.ConsumerMemberMetadata
		_ = subscription.ReadFrom(offer.Metadata) // what cannot be read names none
		return slices.ContainsFunc(subscription.OwnedPartitions, func(t kmsg.ConsumerMemberMetadataOwnedPartition) bool {
			return len(t.Partitions) > 0
		})
	})
}

// subscriptions returns the topics to which any member subscribes.
func (g *group) subscriptions() map[string]bool {
	all := map[string]bool{}
	for _, m := range g.members {
		for _, offer := range m.protocols {
			topics, _ := subscribedTopics(offer.Metadata)
			for _, name := range topics {
				all[name] = true
			}
		}
	}
	return all
}

// assignedTopics returns as much as can be read of a consumer's assignment.
func assignedTopics(assignment []byte) []kmsg.ConsumerMemberAssignmentTopic {
	var read kmsg.ConsumerMemberAssignment
	_ = read.ReadFrom(assignment) // an empty one is no error, and the rest are their clients' business
	return read.Topics
}

// withoutPartitions returns a consumer's assignment with only the assignor's own data left.
func withoutPartitions(assignment []byte) []byte {
	var read kmsg.ConsumerMemberAssignment
	_ = read.ReadFrom(assignment) // what cannot be read is left out too
	read.Topics = nil
	return read.AppendTo(nil)
}
