package admin

import (
	"context"

	"github.com/furrow/furrow/internal/command/cli"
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
	serve, err := cli.ListenForCommands(s)
	if err != nil {
		return err
	}
	return serve(ctx)
}
