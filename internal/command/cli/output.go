package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/furrow/furrow/internal/command/link"
)

// interruptGrace is how long work in hand may hold up an interrupted command.
const interruptGrace = time.Second

// errOutputClosed means that the reader of standard output has all it wants.
var errOutputClosed = errors.New("output closed")

// output is standard output, with writes that an interrupt can abandon: a pager
// that has stopped reading must not make the command deaf to signals. An
// abandoned write still refers to its buffer, so do not reuse that after an error.
type output struct {
	ctx context.Context
	dst io.Writer
}

func (o output) Write(p []byte) (int, error) {
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		if n, err = o.dst.Write(p); isBrokenPipe(err) || errors.Is(err, link.ErrBrokenPipe) {
			err = errOutputClosed
		}
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-o.ctx.Done():
	}
	select {
	case err := <-done:
		return n, err
	case <-time.After(interruptGrace):
		return 0, errInterrupted
	}
}

// readerGone reports whether the output is a pipe that nobody reads.
func (o output) readerGone() bool {
	if remote, ok := o.dst.(*link.Stream); ok {
		_, gone := remote.Pipe()
		return gone
	}
	return readerGone(o.dst)
}

// unreadBytes returns how many are in the output, if that is a pipe.
func (o output) unreadBytes() int64 {
	if remote, ok := o.dst.(*link.Stream); ok {
		unread, _ := remote.Pipe()
		return unread
	}
	return unreadBytes(o.dst)
}

// awaitClose returns errOutputClosed once the reader of the output has gone, or
// nil when ctx ends. Without it, a follower of a quiet topic would outlive the
// rest of its pipeline until the next record.
func (o output) awaitClose(ctx context.Context) error {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for !o.readerGone() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
	return errOutputClosed
}

// awaitRead waits while the output is a pipe whose reader has more to read. An
// interrupt leaves that reader its grace.
func (o output) awaitRead() {
	var waited time.Duration // since the interrupt
	for pause := time.Millisecond; o.unreadBytes() > 0 && !o.readerGone() && waited < interruptGrace; pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
		if o.ctx.Err() != nil {
			waited += pause
		}
	}
}
