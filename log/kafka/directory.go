package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicID tells a topic from an earlier one of its name. It is zero before Kafka 2.8.
type topicID [16]byte

// replaces reports whether both ids are known, and differ.
func (id topicID) replaces(old topicID) bool {
	return id != old && id != topicID{} && old != topicID{}
}

// directory looks up a fixed set of topics, so that all who ask at about the same time
// share one request. It is safe for concurrent use.
type directory struct {
	client *kgo.Client
	topics []string

	mu     sync.Mutex // guards latest
	latest *listing
}

// listing is one request's outcome.
type listing struct {
	done   chan struct{} // closed when the rest is set
	at     time.Time
	topics map[string]kmsg.MetadataResponseTopic
	err    error
}

func (d *directory) lookUp(ctx context.Context, topic string) (kmsg.MetadataResponseTopic, error) {
	l := d.current()
	select {
	case <-l.done:
	case <-ctx.Done():
		return kmsg.MetadataResponseTopic{}, ctx.Err()
	}
	t, ok := l.topics[topic]
	switch {
	case l.err != nil:
		return t, l.err
	case !ok:
		return t, errStrayAnswer
	}
	return t, kerr.ErrorForCode(t.ErrorCode)
}

// forget makes the next lookup a new one.
func (d *directory) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest = nil
}

// current returns a listing that is on its way, or younger than any retry's delay.
func (d *directory) current() *listing {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest == nil || d.latest.isStale() {
		d.latest = &listing{done: make(chan struct{})}
		go d.fill(d.latest) // which ends with the client at the latest
	}
	return d.latest
}

func (l *listing) isStale() bool {
	select {
	case <-l.done:
		return time.Since(l.at) >= firstDelay
	default:
		return false
	}
}

func (d *directory) fill(l *listing) {
	defer close(l.done)
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range d.topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	resp, err := d.client.RequestCachedMetadata(d.client.Context(), req, time.Nanosecond) // the client's cache is not wanted
	l.at = time.Now()
	switch {
	case err != nil:
		l.err = err
	case len(resp.Brokers) == 0: // it would call any topic unknown
		l.err = errStarting
	default:
		l.topics = map[string]kmsg.MetadataResponseTopic{}
		for _, t := range resp.Topics {
			if t.Topic != nil {
				l.topics[*t.Topic] = t
			}
		}
	}
}
