package kafka

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxCommitBytes keeps a request well within the one batch of 1 MiB in which a
	// coordinator stores it.
	maxCommitBytes = 512 << 10

	// commitOverhead is about what a partition takes there, beside its topic and metadata.
	commitOverhead = 256
)

// committer sends one request at a time, with the commits of all partitions that
// arrived during the one before. It is safe for concurrent use.
type committer struct {
	client  *kgo.Client
	taken   answerCounter // counts the commits that succeed
	running sync.WaitGroup

	mu      sync.Mutex // guards the rest
	queue   []*pendingCommit
	sending bool
}

type pendingCommit struct {
	wanted   context.Context
	at       topicPartition
	offset   kgo.EpochOffset
	metadata string
	answer   chan error // has room for the one answer
}

// commit makes one attempt. A partition may have only one at a time.
func (c *committer) commit(ctx context.Context, at topicPartition, offset kgo.EpochOffset, metadata string) error {
	p := &pendingCommit{ctx, at, offset, metadata, make(chan error, 1)}
	c.enqueue(p)
	select {
	case err := <-p.answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *committer) enqueue(p *pendingCommit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = append(c.queue, p)
	if !c.sending {
		c.sending = true
		c.running.Go(c.sendLoop)
	}
}

func (c *committer) sendLoop() {
	for commits := c.take(); len(commits) > 0; commits = c.take() {
		outcomes := c.send(commits)
		for at, p := range commits {
			err, answered := outcomes[at]
			if !answered {
				err = errStrayAnswer
			}
			if err == nil {
				c.taken.add()
			}
			p.answer <- err
		}
	}
}

// take returns the commits of the next request. If there are none, the loop is to end.
func (c *committer) take() map[topicPartition]*pendingCommit {
	c.mu.Lock()
	defer c.mu.Unlock()
	commits := map[topicPartition]*pendingCommit{}
	for bytes := 0; len(c.queue) > 0 && bytes < maxCommitBytes; c.queue = c.queue[1:] {
		if p := c.queue[0]; p.wanted.Err() == nil {
			commits[p.at] = p
			bytes += commitOverhead + len(p.at.topic) + len(p.metadata)
		}
	}
	c.sending = len(commits) > 0
	return commits
}

// send makes a request, which lasts while any of its commits is wanted.
func (c *committer) send(commits map[topicPartition]*pendingCommit) map[topicPartition]error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c.running.Go(func() {
		defer cancel()
		for _, p := range commits {
			select {
			case <-p.wanted.Done():
			case <-ctx.Done():
			}
		}
	})
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for at, p := range commits {
		if offsets[at.topic] == nil {
			offsets[at.topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[at.topic][at.id] = p.offset
	}
	prepared := kgo.PreCommitFnContext(ctx, func(req *kmsg.OffsetCommitRequest) error {
		prepareCommit(req, commits)
		return nil
	})
	outcomes := map[topicPartition]error{}
	c.client.CommitOffsetsSync(prepared, offsets, func(_ *kgo.Client, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
		if err == nil {
			outcomes = commitOutcomes(req, resp)
			return
		}
		for at := range commits {
			outcomes[at] = err
		}
	})
	return outcomes
}

// prepareCommit adds the metadata. It also removes the commits that are no longer wanted:
// the request may have waited for a rebalance, and would store them under the new generation.
func prepareCommit(req *kmsg.OffsetCommitRequest, commits map[topicPartition]*pendingCommit) {
	for i, t := range req.Topics {
		var kept []kmsg.OffsetCommitRequestTopicPartition
		for _, partition := range t.Partitions {
			if p := commits[topicPartition{t.Topic, partition.Partition}]; p.wanted.Err() == nil {
				partition.Metadata = &p.metadata
				kept = append(kept, partition)
			}
		}
		req.Topics[i].Partitions = kept
	}
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return len(t.Partitions) == 0 })
}

func commitOutcomes(req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) map[topicPartition]error {
	names := map[topicID]string{}
	for _, t := range req.Topics {
		names[t.TopicID] = t.Topic
	}
	outcomes := map[topicPartition]error{}
	for _, t := range resp.Topics {
		topic := cmp.Or(t.Topic, names[t.TopicID]) // later versions have only the id
		for _, p := range t.Partitions {
			outcomes[topicPartition{topic, p.Partition}] = kerr.ErrorForCode(p.ErrorCode)
		}
	}
	return outcomes
}
