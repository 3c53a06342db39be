package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/rpc"
	"runtime/debug"
	"sync"
	"time"
)

const (
	// stopGrace is how long a command that does not answer may hold up the end of Serve.
	stopGrace = 3 * time.Second

	acceptPause = 100 * time.Millisecond
)

// Handler carries out a session's request. ctx ends when the command is interrupted or
// has gone, or the program stops serving.
type Handler func(ctx context.Context, s *Session) Result

// Serve runs handle for each command that connects, until l is closed. It then interrupts
// those that are under way, and waits for them.
func Serve(l net.Listener, logger *slog.Logger, handle Handler) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as a lack of descriptors, which passes
			time.Sleep(acceptPause)
		default:
			sessions.Go(func() { serveConn(ctx, conn, logger, handle) })
		}
	}
}

func serveConn(serving context.Context, conn net.Conn, logger *slog.Logger, handle Handler) {
	ctx, interrupt := context.WithCancel(serving)
	defer interrupt()
	s := &Session{client: rpc.NewClient(conn), interrupt: interrupt}
	defer func() { _ = s.client.Close() }() // the command has the result, or has gone
	defer context.AfterFunc(serving, func() { _ = conn.SetDeadline(time.Now().Add(stopGrace)) })()

	if _, err := fmt.Fprintf(conn, greeting, protocol, Version()); err != nil {
		return
	}
	if err := s.client.Call("Command.Request", Message{}, &s.Request); err != nil {
		return // as when it is of another version, which it reports itself
	}
	s.In, s.Out, s.Err = s.stream(stdin), s.stream(stdout), s.stream(stderr)
	go func() {
		_, _ = s.call("AwaitInterrupt", Message{}) // a command that has gone is interrupted too
		interrupt()
	}()

	result := handleSafely(ctx, s, logger, handle)
	if result.Error != "" && serving.Err() != nil {
		result.Error += "\nthe program that has the store open has stopped taking commands"
	}
	_ = s.client.Call("Command.Finish", result, new(Message)) // there is nobody else to tell
}

func handleSafely(ctx context.Context, s *Session, logger *slog.Logger, handle Handler) (result Result) {
	defer func() {
		if cause := recover(); cause != nil {
			logger.Error("a furrow command panicked", "command", s.Command, "panic", cause, "stack", string(debug.Stack()))
			result = Result{Error: fmt.Sprintf("panic: %v\nthis is a bug in Furrow; the program goes on, and its log has the stack", cause)}
		}
	}()
	return handle(ctx, s)
}
