package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	firstDelay = 50 * time.Millisecond
	maxDelay   = 5 * time.Second
	warnEvery  = 30 * time.Second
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
	return untrusted || notTLS
}

// backoff spaces out the attempts at one thing. The zero backoff is ready.
type backoff struct{ delay time.Duration }

// wait returns after a delay that doubles with each call, or with ctx's error.
func (b *backoff) wait(ctx context.Context) error {
	b.delay = min(max(2*b.delay, firstDelay), maxDelay)
	return sleep(ctx, b.delay)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// retryLogger tells a logger of failures that will be tried again: at once, and then now
// and then, however many partitions meet them.
type retryLogger struct {
	logger *slog.Logger

	mu         sync.Mutex // guards the rest
	lastWarned time.Time
	failures   int // since then
}

func (a *retryLogger) warn(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failures++
	if a.lastWarned.IsZero() || time.Since(a.lastWarned) >= warnEvery {
		a.logger.Warn("kafka: a request failed and will be tried again", "error", err, "failures", a.failures)
		a.lastWarned, a.failures = time.Now(), 0
	}
}
