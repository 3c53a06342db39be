package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/server/access"
)

// errGone is a connection that has ended in an ordinary way, which is not logged.
var errGone = errors.New("the client has gone")

// conn is one client's connection.
type conn struct {
	*server
	socket net.Conn
	end    func(why error) // closes the socket, and ends the connection's context

	// These are the reading goroutine's.
	in      *bufio.Reader
	client  *access.Client // replaced when a request has another client id
	refused refusedBatches

	queue      chan *request  // from the reading goroutine to the writing one
	unanswered atomic.Int64   // the requests that have been queued
	answeredAt atomic.Int64   // in Unix nanoseconds
	others     sync.WaitGroup // those of them that are not Produce

	fetches int // the writing goroutine's count, by which partitions take turns
}

func (s *server) serveConn(serving context.Context, socket net.Conn) {
	ctx, end := context.WithCancelCause(serving)
	host, _, _ := net.SplitHostPort(socket.RemoteAddr().String()) // a Unix socket has none
	c := &conn{
		server: s, socket: socket, end: end, in: bufio.NewReader(socket), queue: make(chan *request, maxPipelined),
		client: &access.Client{Host: host, Addr: socket.RemoteAddr(), Store: s.store, Policy: s.Policy},
	}
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() {
		hangUp(socket)
		close(closed)
	})

	var writing sync.WaitGroup
	writing.Go(func() { c.writeResponses(ctx) })
	end(guarded(func() error { return c.readRequests(ctx) }))
	close(c.queue)
	writing.Wait()
	<-closed

	// The server's stop is not worth logging, but may have followed a reason that is.
	if why := context.Cause(ctx); !errors.Is(why, context.Cause(serving)) && !errors.Is(why, errGone) {
		s.warn("ended a Kafka client's connection", "client", socket.RemoteAddr(), "id", c.client.ID, "reason", why)
	}
}

// hangUp closes a socket at once. TLS would first wait to say goodbye to a client that does not read.
func hangUp(socket net.Conn) {
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	_ = socket.Close() // whatever was unsent, the client asks for again
}

// guarded keeps a panic, as in one of the program's callbacks, to the connection that has met it.
func guarded(do func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return do()
}

// ioError marks an error of the socket as ordinary, unless the client has stalled or TLS has failed.
func ioError(err error) error {
	op, isOp := errors.AsType[*net.OpError](err)
	_, isSyscall := errors.AsType[*os.SyscallError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), isOp && op.Op == "remote error":
		return err
	case isOp, isSyscall, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe):
		return errGone
	default:
		return err
	}
}

// readRequests returns why the connection must end.
func (c *conn) readRequests(ctx context.Context) error {
	if c.Authenticate != nil {
		if err := c.login(ctx); err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		if err := c.awaitRequest(); err != nil {
			return err
		}
		r, err := c.readRequest(ctx)
		if err != nil {
			return err
		}
		var pause time.Duration
		if r.produced != nil {
			pause = time.Until(r.produced.quotaUntil)
		} else {
			c.others.Add(1)
		}
		c.unanswered.Add(1)
		c.queue <- r
		sleep(ctx, pause)
	}
	return errGone
}

// awaitRequest waits for a request to begin. A connection that awaits a response is not idle.
func (c *conn) awaitRequest() error {
	for wait := c.IdleTimeout; wait > 0; {
		if err := c.socket.SetReadDeadline(time.Now().Add(wait)); err != nil {
			return ioError(err)
		}
		_, err := c.in.Peek(1)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return ioError(err)
		}
		wait = c.IdleTimeout
		if c.unanswered.Load() == 0 {
			wait -= time.Since(time.Unix(0, c.answeredAt.Load()))
		}
	}
	return errGone
}

// writeResponses goes through all the queue even when the connection has ended, since an append
// that nobody waits for would stay hidden from readers.
func (c *conn) writeResponses(ctx context.Context) {
	for r := range c.queue {
		err := guarded(func() error { return c.answer(ctx, r) })
		if err != nil {
			c.end(err)
		}
		r.claim.release()
		if r.produced == nil {
			c.others.Done()
		}
		c.answeredAt.Store(time.Now().UnixNano())
		c.unanswered.Add(-1)
	}
}

func (c *conn) answer(ctx context.Context, r *request) error {
	switch {
	case r.produced != nil:
		return c.finishProduce(ctx, r)
	case ctx.Err() != nil:
		return nil
	default:
		return r.api.answer(ctx, c, r)
	}
}
