package clients

import (
	"context"
	"crypto/tls"
	"iter"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

// The clients' defaults are for a network, and would make the tests wait.
const (
	backoff   = 50 * time.Millisecond
	heartbeat = 200 * time.Millisecond
	session   = 10 * time.Second
)

// endpoint is how to reach a server that the test has started.
type endpoint struct {
	address        string
	tls            *tls.Config // nil for neither TLS nor SASL
	caFile         string
	user, password string
}

type record struct {
	partition  int
	offset     int64
	key, value string
}

// client is one of Kafka's client libraries.
type client interface {
	// produce sends each key and value. It returns nil once all are acknowledged.
	produce(ctx context.Context, e endpoint, topic string, codec log.Codec, records iter.Seq2[string, string]) error

	// consume is a member of a group, which starts at the oldest record. When ctx ends, it
	// commits, leaves and returns nil.
	consume(ctx context.Context, e endpoint, topic, group string, handle func(record)) error

	// idempotent reports whether a batch that produce sends again can be told from a new one.
	idempotent() bool
}

// eachClient runs a test with all clients at once.
func eachClient(t *testing.T, test func(*testing.T, client)) {
	t.Parallel()
	for name, c := range map[string]client{"franz-go": franzGo{}, "sarama": saramaClient{}, "kafka-go": kafkaGo{}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
	t.Run("kcat", func(t *testing.T) {
		t.Parallel()
		requireKcat(t)
		test(t, kcat{})
	})
	t.Run("java", func(t *testing.T) {
		t.Parallel()
		test(t, requireJava(t))
	})
}
