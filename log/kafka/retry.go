package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	firstDelay = 50 * time.Millisecond
	maxDelay   = 5 * time.Second
	warnEvery  = 30 * time.Second

	// maxSilence is how long a stop waits for a cluster that does not answer.
	maxSilence = 3 * time.Second
)

// isPermanent reports whether somebody has to change something before a request that
// failed with err can succeed. What is not known to be so is tried again.
func isPermanent(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		// Brokers answer with the first two while they start, stop or lose a disk. After the
		// third, the client goes back to its seeds.
		return !code.Retriable && code != kerr.UnknownServerError && code != kerr.BrokerNotAvailable && code != kerr.RebootstrapRequired
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return untrusted || notTLS || isRefusedHandshake(err)
}

// refusals are the alerts of RFC 8446 by which a broker turns down the client's
// certificate, the lack of one, or its versions and ciphers.
var refusals = []tls.AlertError{40, 42, 43, 44, 45, 46, 48, 49, 51, 70, 71, 112, 116}

func isRefusedHandshake(err error) bool {
	// An alert from the peer has a private type, which shares only its text with AlertError.
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && slices.ContainsFunc(refusals, func(alert tls.AlertError) bool {
		return op.Err.Error() == alert.Error()
	})
}

// backoff spaces out the attempts at one thing. The zero backoff is ready.
type backoff struct{ delay time.Duration }

// wait returns after a delay that doubles with each call, or with ctx's error.
func (b *backoff) wait(ctx context.Context) error {
	return sleep(ctx, b.next())
}

func (b *backoff) next() time.Duration {
	b.delay = min(max(2*b.delay, firstDelay), maxDelay)
	return b.delay
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// answerCounter tells a slow cluster from one that is away. It is safe for concurrent use.
type answerCounter struct{ count atomic.Int64 }

func (c *answerCounter) add() { c.count.Add(1) }

// awaitSilence returns when maxSilence has passed without an answer, or ctx has ended.
func (c *answerCounter) awaitSilence(ctx context.Context) {
	for {
		before := c.count.Load()
		if err := sleep(ctx, maxSilence); err != nil || c.count.Load() == before {
			return
		}
	}
}

// retryLogger tells a logger of each kind of failure that is not the end: at once, and
// then now and then, however many partitions meet it.
type retryLogger struct {
	logger *slog.Logger

	mu    sync.Mutex // guards kinds
	kinds map[failureKind]failureCount
}

type failureKind struct {
	message string
	code    *kerr.Error // nil unless a broker has answered
}

type failureCount struct {
	lastWarned time.Time
	failures   int // since then
}

func newRetryLogger(logger *slog.Logger) *retryLogger {
	return &retryLogger{logger: logger, kinds: map[failureKind]failureCount{}}
}

func (a *retryLogger) warn(err error) {
	a.warnOf("kafka: a request failed and will be tried again", err)
}

func (a *retryLogger) warnOf(message string, err error) {
	kind := failureKind{message: message}
	kind.code, _ = errors.AsType[*kerr.Error](err)
	a.mu.Lock()
	defer a.mu.Unlock()
	count := a.kinds[kind]
	count.failures++
	if time.Since(count.lastWarned) >= warnEvery {
		a.logger.Warn(message, "error", err, "failures", count.failures)
		count = failureCount{lastWarned: time.Now()}
	}
	a.kinds[kind] = count
}
