// Package server answers Kafka's protocol from a store: all that log/server does behind its front.
//
// Each connection has two goroutines. One reads requests, and appends what they produce. The other
// carries out the rest, waits for syncs, and writes the responses, in the order of the requests.
// So requests that follow each other closely share a sync, and a slow client holds up only itself.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/server/groups"
	"github.com/furrow/furrow/internal/server/topics"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// server is what the connections of one listener share. It is safe for concurrent use.
type server struct {
	Config
	store     *log.Store
	apis      map[kmsg.Key]api
	clusterID string
	readOnly  bool
	groups    *groups.Coordinator
	topics    *topics.Manager

	buffers   *budget // for requests and responses
	unpacking *budget // for batches that are decompressed to be checked
	reading   turns   // to read whole batches from the files

	connections atomic.Int64

	// These keep clients from flooding the log. A failure of the store meets each of their retries.
	warnings, failures rate.Sometimes
}

// Serve answers the connections of l until ctx ends, the store is closed or l fails. It closes
// l, and returns when all its goroutines have.
func Serve(ctx context.Context, st *log.Store, l net.Listener, cfg Config) error {
	closeListener := sync.OnceFunc(func() { _ = l.Close() }) // nothing is lost with a listener
	defer closeListener()
	cfg, err := cfg.complete(st)
	if err != nil {
		return err
	}
	inner := store.StoreBehind(st)
	s := &server{
		Config: cfg, store: st, clusterID: clusterID(inner.Dir()), readOnly: st.Options().ReadOnly,
		buffers: newBudget(cfg.MaxBufferedBytes - cfg.MaxBufferedBytes/4), unpacking: newBudget(cfg.MaxBufferedBytes / 4),
		reading:  make(turns, maxTurns),
		warnings: rate.Sometimes{Interval: 100 * time.Millisecond}, failures: rate.Sometimes{Interval: 10 * time.Second},
	}
	s.groups, s.topics = groups.New(st, s.Logger), topics.New(st, cfg.TopicDefaults, s.code)
	defer s.groups.Close()
	s.apis = s.table()

	var running sync.WaitGroup
	defer running.Wait()
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	running.Go(func() {
		select {
		case <-inner.Closing():
			stop(log.ErrClosed)
		case <-serving.Done():
		}
		closeListener()
	})
	stop(s.accept(serving, l, &running))
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(serving)
}

// accept returns the error that has ended l.
func (s *server) accept(ctx context.Context, l net.Listener, running *sync.WaitGroup) error {
	type temporary interface {
		error
		Temporary() bool
	}
	for ctx.Err() == nil {
		socket, err := l.Accept()
		if t, ok := errors.AsType[temporary](err); ok && t.Temporary() { // such as a lack of descriptors
			s.warn("cannot accept a Kafka client", "error", err)
			sleep(ctx, 100*time.Millisecond)
			continue
		}
		if err != nil {
			return fmt.Errorf("accept: %w", err)
		}
		if s.connections.Load() >= int64(s.MaxConnections) {
			s.warn("refused a Kafka client, since MaxConnections are open", "client", socket.RemoteAddr(), "limit", s.MaxConnections)
			hangUp(socket)
			continue
		}
		s.connections.Add(1)
		running.Go(func() {
			defer s.connections.Add(-1)
			s.serveConn(ctx, socket)
		})
	}
	return nil
}

func (s *server) warn(message string, args ...any) {
	s.warnings.Do(func() { s.Logger.Warn(message, args...) })
}

// code is [access.Code], and logs a failure that is the store's and not the client's.
func (s *server) code(err error) int16 {
	code := access.Code(err)
	switch code {
	case kerr.KafkaStorageError.Code, kerr.UnknownServerError.Code, kerr.CorruptMessage.Code:
		s.failures.Do(func() { s.Logger.Warn("a Kafka client's request has failed", "error", err) })
	}
	return code
}

// sleep returns after d, or when ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
