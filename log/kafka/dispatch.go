package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxRequestBytes is the most that batches share, as with Kafka's own producer. A
	// larger batch goes alone.
	maxRequestBytes = 1 << 20

	// requestOverhead is room for a request's header and one topic's name.
	requestOverhead = 512
)

// shipment is one attempt at sending a batch.
type shipment struct {
	from    *pipeline
	at      topicPartition // on the cluster
	route   route
	encoded []byte
	full    bool       // more records wait behind it
	answer  chan error // has room for the one answer
}

// size returns the most that s adds to a request.
func (s *shipment) size() int { return len(s.encoded) + len(s.at.topic) + 32 }

// dispatcher puts the batches of all partitions with one leader into shared requests,
// and keeps each partition's in order. It is safe for concurrent use.
type dispatcher struct {
	client   *kgo.Client
	stopped  context.Context // once it ends, no request begins
	maxBytes int             // of the batches in a request
	answers  answerCounter
	running  sync.WaitGroup

	mu       sync.Mutex // guards outboxes and what is in them
	outboxes map[int32]*outbox
}

// outbox is what waits for one broker.
type outbox struct {
	broker   *kgo.Broker
	queue    []*shipment
	full     int  // how many in the queue are
	requests int  // in flight
	writing  bool // the latest request has no place on the connection yet
}

// newDispatcher makes one whose requests last until the client's context ends.
func newDispatcher(stopped context.Context, client *kgo.Client) *dispatcher {
	maxWrite, _ := client.OptValue(kgo.BrokerMaxWriteBytes).(int32)
	return &dispatcher{client: client, stopped: stopped, maxBytes: int(maxWrite) - requestOverhead, outboxes: map[int32]*outbox{}}
}

// submit queues s, which is sure to get its answer.
func (d *dispatcher) submit(s *shipment) {
	// A broker hangs up on a request that is far too large, which would pass for an outage.
	if len(s.encoded) > d.maxBytes {
		s.answer <- fmt.Errorf("%w (kgo.BrokerMaxWriteBytes is %d)", kerr.MessageTooLarge, d.maxBytes+requestOverhead)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	o := d.outboxes[s.route.leader]
	if o == nil {
		o = &outbox{broker: d.client.Broker(int(s.route.leader))}
		d.outboxes[s.route.leader] = o
	}
	o.queue = append(o.queue, s)
	if s.full {
		o.full++
	}
	d.sendNext(o)
}

// sendNext starts a request if one is due. A broker serves a connection's requests one
// at a time, so only a backlog gains by going behind another. The caller holds the lock.
func (d *dispatcher) sendNext(o *outbox) {
	if err := d.stopped.Err(); err != nil {
		o.drop(func(*shipment) error { return err })
	}
	if len(o.queue) == 0 || o.writing || o.requests == inFlight || o.requests > 0 && o.full == 0 {
		return
	}
	shipments := o.take(min(d.maxBytes, maxRequestBytes))
	o.requests++
	o.writing = true
	d.running.Go(func() { d.send(o, shipments) })
}

func (d *dispatcher) send(o *outbox, shipments []*shipment) {
	written := sync.OnceFunc(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		o.writing = false
		d.sendNext(o)
	})
	defer written()
	outcomes := produce(d.client.Context(), o.broker, shipments, written)
	d.answers.add()

	d.mu.Lock()
	defer d.mu.Unlock()
	failed := map[*pipeline]error{}
	for i, s := range shipments {
		if outcomes[i] != nil {
			failed[s.from] = outcomes[i]
		}
		s.answer <- outcomes[i]
	}
	o.drop(func(s *shipment) error { return failed[s.from] })
	o.requests--
	d.sendNext(o)
}

// take removes the shipments of the next request, which has one batch for a partition.
func (o *outbox) take(maxBytes int) (taken []*shipment) {
	seen, bytes := map[topicPartition]bool{}, 0
	o.remove(func(s *shipment) bool {
		if seen[s.at] {
			return false
		}
		seen[s.at] = true
		bytes += s.size()
		if bytes > maxBytes && len(taken) > 0 {
			return false
		}
		taken = append(taken, s)
		return true
	})
	return taken
}

// drop answers, unsent, the shipments for which there is a reason.
func (o *outbox) drop(reason func(*shipment) error) {
	o.remove(func(s *shipment) bool {
		err := reason(s)
		if err != nil {
			s.answer <- err
		}
		return err != nil
	})
}

// remove asks about each shipment once, in order.
func (o *outbox) remove(chosen func(*shipment) bool) {
	o.queue = slices.DeleteFunc(o.queue, func(s *shipment) bool {
		removed := chosen(s)
		if removed && s.full {
			o.full--
		}
		return removed
	})
}
