package kafka

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/segment/batch"
)

// producerPool lets partitions share a producer id, as each has sequences of its own.
// The zero pool is ready, and it is safe for concurrent use.
type producerPool struct {
	mu     sync.Mutex // guards the rest, and is held while the cluster is asked
	latest batch.Producer
	used   map[topicPartition]bool // nil until there is a latest
}

// take returns a producer that has never written to a partition.
func (p *producerPool) take(ctx context.Context, c cluster, at topicPartition) (batch.Producer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.used == nil || p.used[at] {
		if err := c.retry(ctx, func() error { return p.renew(ctx, c) }); err != nil {
			return batch.Producer{}, err
		}
	}
	p.used[at] = true
	return p.latest, nil
}

func (p *producerPool) renew(ctx context.Context, c cluster) error {
	resp, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, c.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("asking for a producer id: %w", err)
	}
	p.latest, p.used = batch.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}, map[topicPartition]bool{}
	return nil
}
