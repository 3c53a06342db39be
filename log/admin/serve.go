package admin

import (
	"context"
	"fmt"
	"net"

	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/internal/command/link"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// Serve lets the furrow command change s while this program has it open: produce, backup,
// topics, groups, truncate, compact, erase, redrive, schedule, abort and consume --group
// then work as they do on a closed store. They run in this process. One that panics fails,
// and is logged to [log.Options.Logger].
//
// It listens on the Unix socket furrow.sock in the store's directory, which only this
// process's user and root can reach, and on no network port. None of the Options concerns it.
//
// When ctx ends, it interrupts the commands that are under way, waits for them, and returns
// nil. If the store is closed first, it returns [log.ErrClosed]. It fails at once with
// [log.ErrReadOnly] for a read-only store, and with [log.ErrConflict] while another Serve of
// the same store is running.
func Serve(ctx context.Context, s *log.Store, opts Options) error {
	inner := store.StoreBehind(s)
	var l net.Listener
	stop, err := inner.Serve(func() (stop func(), err error) {
		l, err = link.Listen(inner.Dir())
		return func() { _ = l.Close() }, err // a socket that stays is as one left by a crash
	})
	if err != nil {
		return fmt.Errorf("serve %s: %w", inner.Dir(), err)
	}
	defer context.AfterFunc(ctx, stop)()
	link.Serve(l, s.Options().Logger, cli.Handler(s))
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("serve %s: %w", inner.Dir(), log.ErrClosed)
}
