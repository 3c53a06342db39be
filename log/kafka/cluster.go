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
	directory   *directory
	retryLogger *retryLogger
	disconnects *disconnectCounter
}

// newCluster makes the client, which dials only once it is asked something.
func newCluster(logger *slog.Logger, topics []string, opts ...[]kgo.Opt) (cluster, error) {
	c := cluster{retryLogger: newRetryLogger(logger), disconnects: new(disconnectCounter)}
	client, err := kgo.NewClient(append(slices.Concat(opts...), kgo.WithHooks(c.disconnects))...)
	c.client, c.directory = client, &directory{client: client, topics: slices.Compact(slices.Sorted(slices.Values(topics)))}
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
	t, err := c.directory.lookUp(ctx, topic)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		err = fmt.Errorf("%w: the cluster has no topic %q", log.ErrNotFound, topic)
	case err != nil:
		err = fmt.Errorf("looking up topic %q on the cluster: %w", topic, err)
	case len(t.Partitions) < partitions:
		err = fmt.Errorf("%w: topic %q needs %d partitions on the cluster, and has %d",
			log.ErrNotFound, topic, partitions, len(t.Partitions))
	default:
		return t, nil
	}
	return kmsg.MetadataResponseTopic{}, err
}

// find waits for a topic with at least so many partitions.
func (c cluster) find(ctx context.Context, topic string, partitions int) (t kmsg.MetadataResponseTopic, err error) {
	err = c.retry(ctx, func() (err error) {
		t, err = c.describe(ctx, topic, partitions)
		return err
	})
	return t, err
}

// route is the way to a partition.
type route struct {
	topicID topicID
	leader  int32
}

func (c cluster) locate(ctx context.Context, at topicPartition) (r route, err error) {
	err = c.retry(ctx, func() error {
		t, err := c.describe(ctx, at.topic, int(at.id)+1)
		if err != nil {
			return err
		}
		for _, p := range t.Partitions {
			if p.Partition == at.id && p.Leader >= 0 {
				r = route{t.TopicID, p.Leader}
				return nil
			}
		}
		return fmt.Errorf("%s: %w", at, kerr.LeaderNotAvailable)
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

// bound is an end of a partition, as a request for offsets names it.
type bound struct {
	timestamp int64
	isolation int8
}

var earliest, latest, lastStable = bound{-2, 0}, bound{-1, 0}, bound{-1, 1}

// listOffsets returns one of the bounds of each partition, or an error.
func (c cluster) listOffsets(ctx context.Context, which bound, places ...topicPartition) (map[topicPartition]int64, error) {
	if len(places) == 0 {
		return nil, nil
	}
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	asked := map[topicPartition]bool{}
	for _, at := range places {
		asked[at] = true
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = at.id, which.timestamp
		byTopic[at.topic] = append(byTopic[at.topic], p)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = which.isolation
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
			if p.Offset >= 0 && asked[at] {
				offsets[at] = p.Offset
			}
		}
	}
	if len(offsets) != len(places) {
		return nil, fmt.Errorf("listing offsets: %w", errStrayAnswer)
	}
	return offsets, nil
}
