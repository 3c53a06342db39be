package access

import "github.com/twmb/franz-go/pkg/kmsg"

// ClusterOperations is what every client may do with the node, in the form of [Client.TopicOperations].
const ClusterOperations = 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationIdempotentWrite

// Each of Furrow's operations stands for some of Kafka's.
var (
	topicOperations = map[Operation]int32{
		Read:     1 << kmsg.ACLOperationRead,
		Write:    1 << kmsg.ACLOperationWrite,
		Manage:   1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationAlterConfigs,
		Describe: 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs,
	}
	groupOperations = map[Operation]int32{
		Read:     1 << kmsg.ACLOperationRead,
		Manage:   1 << kmsg.ACLOperationDelete,
		Describe: 1 << kmsg.ACLOperationDescribe,
	}
)

// TopicOperations returns Kafka's "authorized operations", with a bit for each. A client that
// has asked for them must get them: kafka-python fails at the value for "not known".
func (c *Client) TopicOperations(name string) int32 {
	return allowed(name, topicOperations, c.CheckTopic)
}

// GroupOperations is TopicOperations for a group.
func (c *Client) GroupOperations(name string) int32 {
	return allowed(name, groupOperations, c.CheckGroup)
}

func allowed(name string, operations map[Operation]int32, check func(string, Operation) int16) (all int32) {
	for op, bits := range operations {
		if check(name, op) == 0 {
			all |= bits
		}
	}
	return all
}
