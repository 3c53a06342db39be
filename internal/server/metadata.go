package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

const (
	// nodeID is that of the only broker.
	nodeID = access.NodeID

	// noEpoch is every partition's leader epoch. With none, clients neither look for a truncation
	// after a restart nor take metadata for stale, whatever epochs the batches carry.
	noEpoch = -1

	noTransactionsText = "Furrow does not offer transactions over Kafka's protocol"
)

var (
	// errNoTransactions refuses a transactional producer. Of the codes that fit, it is the one at
	// which all clients give up at once.
	errNoTransactions = kerr.TransactionalIDAuthorizationFailed

	onlyNode = []int32{nodeID}
)

// clusterID returns an id in Kafka's form that stays the same when the store is opened again.
func clusterID(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// advertised returns where the client is to find the broker.
func (c *conn) advertised() (host string, port int32) {
	host, port, ok := splitAddress(cmp.Or(c.Advertise, c.socket.LocalAddr().String()))
	if !ok {
		return "localhost", 9092 // not TCP, so the client has its own way to dial
	}
	return host, port
}

// foundTopic is a topic, or else an error code.
type foundTopic struct {
	name  string
	topic *log.Topic
	code  int16
}

// findNamedTopics comes before a Metadata request takes its turn, since to create topics is slow.
func findNamedTopics(then handler) handler {
	return func(ctx context.Context, c *conn, r *request) error {
		req := r.body.(*kmsg.MetadataRequest)
		seen := map[string]bool{} // or a small request could ask for a large topic many times
		for _, asked := range req.Topics {
			if ctx.Err() != nil {
				return errGone
			}
			name := *cmp.Or(asked.Topic, new(""))
			if !seen[name] {
				topic, code := c.findTopic(r.client, name, c.CreateTopics && (req.AllowAutoTopicCreation || r.version < 4))
				r.named = append(r.named, foundTopic{name, topic, code})
			}
			seen[name] = true
		}
		return then(ctx, c, r)
	}
}

func answerMetadata(_ context.Context, c *conn, r *request) error {
	req, resp := r.body.(*kmsg.MetadataRequest), kmsg.NewPtrMetadataResponse()
	host, port := c.advertised()
	resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: nodeID, Host: host, Port: port}}
	resp.ClusterID, resp.ControllerID = &c.clusterID, nodeID

	if req.Topics == nil || r.version == 0 && len(req.Topics) == 0 {
		for _, topic := range c.store.Topics() {
			if r.client.CheckTopic(topic.Name(), access.Describe) == 0 {
				resp.Topics = append(resp.Topics, describeTopic(topic.Name(), topic, 0))
			}
		}
	}
	for _, found := range r.named {
		resp.Topics = append(resp.Topics, describeTopic(found.name, found.topic, found.code))
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = access.ClusterOperations
	}
	if req.IncludeTopicAuthorizedOperations {
		for i, topic := range resp.Topics {
			resp.Topics[i].AuthorizedOperations = r.client.TopicOperations(*topic.Topic)
		}
	}
	return c.reply(r, resp)
}

func (s *server) findTopic(client *access.Client, name string, create bool) (*log.Topic, int16) {
	topic, code := client.Topic(name, access.Describe)
	switch {
	case code != kerr.UnknownTopicOrPartition.Code:
		return topic, code
	case catalog.CheckName(name) != nil:
		return nil, kerr.InvalidTopicException.Code
	case !create || client.CheckTopic(name, access.Manage) != 0:
		return nil, code
	}
	err := s.topics.CreateMissing(name)
	switch {
	case errors.Is(err, log.ErrReadOnly):
		return nil, code
	case err != nil:
		return nil, s.code(err)
	default:
		return client.Topic(name, access.Describe)
	}
}

// describeTopic takes a topic, or else an error code.
func describeTopic(name string, topic *log.Topic, code int16) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.ErrorCode = &name, code
	described.IsInternal = access.IsKafkas(name) // which clients keep out of lists and patterns
	if code != 0 {
		return described
	}
	for _, p := range topic.Partitions() {
		if p.ID() >= catalog.MaxPartitions {
			break
		}
		// Clients take the ids to have no gaps, and a directory from a cluster may lack some.
		for id := len(described.Partitions); id < p.ID(); id++ {
			described.Partitions = append(described.Partitions, kmsg.MetadataResponseTopicPartition{
				ErrorCode: kerr.LeaderNotAvailable.Code, Partition: int32(id), Leader: -1, LeaderEpoch: noEpoch,
			})
		}
		described.Partitions = append(described.Partitions, kmsg.MetadataResponseTopicPartition{
			Partition: int32(p.ID()), Leader: nodeID, LeaderEpoch: noEpoch, Replicas: onlyNode, ISR: onlyNode,
		})
	}
	return described
}

func answerCoordinator(_ context.Context, c *conn, r *request) error {
	req, resp := r.body.(*kmsg.FindCoordinatorRequest), kmsg.NewPtrFindCoordinatorResponse()
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, c.findCoordinator(r.client, req.CoordinatorType, key))
	}
	if r.version < 4 {
		one := c.findCoordinator(r.client, req.CoordinatorType, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = one.ErrorCode, one.ErrorMessage, one.NodeID, one.Host, one.Port
	}
	return c.reply(r, resp)
}

func (c *conn) findCoordinator(client *access.Client, kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	const ofGroup, ofTransaction = 0, 1
	found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
	switch kind {
	case ofGroup:
		found.ErrorCode = client.CheckGroup(key, access.Describe)
	case ofTransaction:
		found.ErrorCode, found.ErrorMessage = errNoTransactions.Code, new(noTransactionsText)
	default:
		found.ErrorCode = kerr.InvalidRequest.Code
	}
	if found.ErrorCode == 0 {
		found.NodeID = nodeID
		found.Host, found.Port = c.advertised()
	}
	return found
}
