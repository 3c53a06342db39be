package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
)

// maxNotFound is how often the cluster must say that a topic or partition is not
// there. A broker may not yet have heard of one that is new.
const maxNotFound = 6

var (
	errStrayAnswer = errors.New("the broker's answer is not about what it was asked")
	errStarting    = errors.New("the broker knows of no cluster yet, as when it has just started")
)

// cluster asks the brokers questions until they answer. It is safe for concurrent use.
type cluster struct {
	client      *kgo.Client
	retryLogger *retryLogger
	disconnects *disconnectCounter
}

// newCluster makes the client, which dials only once it is asked something.
func newCluster(logger *slog.Logger, opts ...[]kgo.Opt) (cluster, error) {
	c := cluster{retryLogger: &retryLogger{logger: logger}, disconnects: new(disconnectCounter)}
	client, err := kgo.NewClient(append(slices.Concat(opts...), kgo.WithHooks(c.disconnects))...)
	c.client = client
	if err != nil {
		return c, fmt.Errorf("%w: client options: %w", log.ErrInvalid, err)
	}
	return c, nil
}

// retry calls try until it succeeds, fails permanently or ctx ends.
func (c cluster) retry(ctx context.Context, try func() error) error {
	var pause backoff
	for absent := 0; ; {
		err := try()
		if errors.Is(err, log.ErrNotFound) {
			absent++
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isPermanent(err) || absent == maxNotFound:
			return err
		case c.disconnects.isRejected():
			return fmt.Errorf("the brokers keep hanging up, as they do when SASL credentials are missing or wrong: %w", err)
		case !errors.Is(err, log.ErrNotFound):
			c.retryLogger.warn(err)
		}
		if err := pause.wait(ctx); err != nil {
			return err
		}
	}
}

// describe returns a topic that has at least so many partitions, or ErrNotFound.
func (c cluster) describe(ctx context.Context, topic string, partitions int) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	// The cache lets all the partitions that have lost a leader share one answer.
	resp, err := c.client.RequestCachedMetadata(ctx, req, firstDelay)
	switch {
	case err != nil:
	case len(resp.Brokers) == 0: // it would call any topic unknown
		err = errStarting
	case len(resp.Topics) != 1:
		err = errStrayAnswer
	default:
		err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		err = fmt.Errorf("%w: the cluster has no topic %q", log.ErrNotFound, topic)
	case err != nil:
		err = fmt.Errorf("looking up topic %q on the cluster: %w", topic, err)
	case len(resp.Topics[0].Partitions) < partitions:
		err = fmt.Errorf("%w: topic %q needs %d partitions on the cluster, and has %d",
			log.ErrNotFound, topic, partitions, len(resp.Topics[0].Partitions))
	default:
		return resp.Topics[0], nil
	}
	return kmsg.MetadataResponseTopic{}, err
}

// width waits for a topic with at least so many partitions, and returns how many it has.
func (c cluster) width(ctx context.Context, topic string, partitions int) (n int, err error) {
	err = c.retry(ctx, func() error {
		t, err := c.describe(ctx, topic, partitions)
		n = len(t.Partitions)
		return err
	})
	return n, err
}

// route is the way to a partition.
type route struct {
	topicID [16]byte
	leader  *kgo.Broker
}

func (c cluster) locate(ctx context.Context, topic string, partition int) (r route, err error) {
	err = c.retry(ctx, func() error {
		t, err := c.describe(ctx, topic, partition+1)
		if err != nil {
			return err
		}
		for _, p := range t.Partitions {
			if int(p.Partition) == partition && p.Leader >= 0 {
				r = route{t.TopicID, c.client.Broker(int(p.Leader))}
				return nil
			}
		}
		return fmt.Errorf("%s-%d: %w", topic, partition, kerr.LeaderNotAvailable)
	})
	return r, err
}

// messageLimit returns the largest batch that a topic takes, or 0 if the cluster
// does not tell: asking needs a permission that writing does not.
func (c cluster) messageLimit(ctx context.Context, topic string) int {
	const setting = "max.message.bytes"
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{setting}},
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil || len(resp.Resources) != 1 {
		return 0
	}
	for _, config := range resp.Resources[0].Configs {
		if config.Name == setting && config.Value != nil {
			if limit, err := strconv.Atoi(*config.Value); err == nil {
				return max(limit, 0)
			}
		}
	}
	return 0
}

// The times that stand for a partition's bounds.
const earliest, latest = -2, -1

// listOffsets returns one of the bounds of each partition, or an error.
func (c cluster) listOffsets(ctx context.Context, bound int64, places ...topicPartition) (map[topicPartition]int64, error) {
	if len(places) == 0 {
		return nil, nil
	}
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, at := range places {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = at.id, bound
		byTopic[at.topic] = append(byTopic[at.topic], p)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	for topic, partitions := range byTopic {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("listing offsets: %w", err)
	}
	offsets := map[topicPartition]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			at := topicPartition{t.Topic, p.Partition}
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("listing the offsets of %s: %w", at, err)
			}
			if p.Offset >= 0 && slices.Contains(places, at) {
				offsets[at] = p.Offset
			}
		}
	}
	if len(offsets) != len(places) {
		return nil, fmt.Errorf("listing offsets: %w", errStrayAnswer)
	}
	return offsets, nil
}
