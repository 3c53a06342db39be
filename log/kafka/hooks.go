package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A broker holds a fetch that finds nothing for 10 ms at least, so maxEmptyFetches
	// in less than emptyFetchWindow have been refused.
	maxEmptyFetches  = 20
	emptyFetchWindow = 150 * time.Millisecond

	// refusedFetchDelay then spaces them out, for as long as that goes on.
	refusedFetchDelay = 500 * time.Millisecond
)

// networkHook reports the failures that a session's client would retry in silence.
type networkHook struct{ *session }

func (h networkHook) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		h.report(err)
	}
}

func (h networkHook) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	switch key, err := kmsg.Key(key), e2e.Err(); {
	case key == kmsg.ApiVersions, key == kmsg.SASLHandshake, key == kmsg.SASLAuthenticate: // part of connecting
	case errors.Is(err, net.ErrClosed): // by the client
	case err != nil:
		h.report(fmt.Errorf("%s request to broker %d: %w", key.Name(), broker.NodeID, err))
	case key == kmsg.Fetch:
		if delay := h.pacer.answered(broker.NodeID); delay > 0 {
			h.report(fmt.Errorf("broker %d answers every fetch at once, without records", broker.NodeID))
			_ = sleep(h.ctx, delay) // which holds up only that broker's fetches
		}
	}
}

func (h networkHook) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	h.pacer.fetched(broker.NodeID)
}

func (h networkHook) report(err error) {
	switch {
	case h.ctx.Err() != nil || errors.Is(err, context.Canceled):
	case isPermanent(err):
		h.fail(err)
	default:
		h.retryLogger.warn(err)
	}
}

// fetchPacer notices a broker that refuses whole fetches, as for their session. The client
// shows no such error, and asks again at once. The zero pacer is ready, and it is safe
// for concurrent use.
type fetchPacer struct {
	mu      sync.Mutex // guards brokers
	brokers map[int32]emptyFetches
}

type emptyFetches struct {
	since time.Time
	count int
}

func (p *fetchPacer) fetched(broker int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.brokers, broker)
}

// answered counts an answer, and returns how long the next fetch is to wait.
func (p *fetchPacer) answered(broker int32) (delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	run := p.brokers[broker]
	if time.Since(run.since) > emptyFetchWindow {
		run = emptyFetches{since: time.Now()}
	}
	run.count++
	if run.count > maxEmptyFetches {
		delay = refusedFetchDelay
		run.since = time.Now().Add(delay)
	}
	if p.brokers == nil {
		p.brokers = map[int32]emptyFetches{}
	}
	p.brokers[broker] = run
	return delay
}
