// Package access decides what a Kafka client may reach in a store, and says why not in
// Kafka's error codes.
package access

import (
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/log"
)

// NodeID is the id by which clients know the one node.
const NodeID = 0

// Operation is what a client wants to do with a topic or a group.
type Operation int

const (
	// Read fetches a topic's records, or joins a group and commits its offsets.
	Read Operation = iota + 1
	// Write appends to a topic.
	Write
	// Manage creates, configures, trims or deletes a topic, or deletes a group.
	Manage
	// Describe sees that a topic or a group exists, and its offsets and settings. Whoever
	// may do one of the others may do this, so a [Policy] is never asked about it.
	Describe
)

const (
	// reservedPrefix starts the names of the store's own topics.
	reservedPrefix = "__furrow"

	// schedule is the name of the scheduler's topic and of its group.
	schedule = "furrow.schedule"
)

// IsKafkas reports whether a topic is one that a broker leaves in its directory, and relies on if it returns.
func IsKafkas(topic string) bool {
	return topic == "__consumer_offsets" || topic == "__transaction_state" || topic == "__share_group_state"
}

// Policy reports whether a client may do op with a topic or a group. One of the two names is empty.
type Policy func(c *Client, op Operation, topic, group string) bool

// Client is the sender of a request. It does not change, and so is safe for concurrent use.
type Client struct {
	ID   string // what it calls itself, unchecked
	Host string // its address, without the port
	Addr net.Addr
	User string // empty without authentication

	Store  *log.Store
	Policy Policy // nil allows everything
}

// Topic returns the topic of that name and 0, or else nil and Kafka's error code. A client
// that may not do op is not told whether the topic exists.
func (c *Client) Topic(name string, op Operation) (*log.Topic, int16) {
	if code := c.CheckTopic(name, op); code != 0 {
		return nil, code
	}
	topic, err := c.Store.Topic(name)
	return topic, Code(err)
}

// Partition is Topic for one of its partitions.
func (c *Client) Partition(topic string, id int32, op Operation) (*log.Partition, int16) {
	t, code := c.Topic(topic, op)
	if code != 0 {
		return nil, code
	}
	p, err := t.Partition(int(id))
	return p, Code(err)
}

// CheckTopic returns 0 if the client may do op with a topic of that name, which need not
// exist, and otherwise Kafka's error code.
func (c *Client) CheckTopic(name string, op Operation) int16 {
	switch {
	case name == "":
		return kerr.InvalidTopicException.Code
	case strings.HasPrefix(name, reservedPrefix),
		name == schedule && (op == Write || op == Manage),
		IsKafkas(name) && op == Write,
		!c.may(op, name, ""):
		return kerr.TopicAuthorizationFailed.Code
	default:
		return 0
	}
}

// CheckGroup returns 0 if the client may do op with a group of that name, which need not
// exist, and otherwise Kafka's error code. The scheduler's group can only be described,
// since its offset decides which entries are removed.
func (c *Client) CheckGroup(name string, op Operation) int16 {
	switch {
	case name == "":
		return kerr.InvalidGroupID.Code
	case name == schedule && op != Describe, !c.may(op, "", name):
		return kerr.GroupAuthorizationFailed.Code
	default:
		return 0
	}
}

func (c *Client) may(op Operation, topic, group string) bool {
	switch {
	case c.Policy == nil:
		return true
	case op != Describe:
		return c.Policy(c, op, topic, group)
	default:
		return c.Policy(c, Read, topic, group) || topic != "" && c.Policy(c, Write, topic, "") || c.Policy(c, Manage, topic, group)
	}
}
