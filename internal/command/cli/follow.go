package cli

import (
	"context"
	"errors"
	"sync"
)

// followAll prints records as they arrive in any partition, and returns what
// stopped it.
func followAll(parent context.Context, cursors []*cursor, p *printer, out output) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)

	var printing sync.Mutex // guards p
	printUnread := func(c *cursor) {
		printing.Lock()
		defer printing.Unlock()
		var err error
		for i := 0; i < len(c.unread) && ctx.Err() == nil; i++ {
			if !c.wants(&c.unread[i]) {
				continue
			}
			if err = p.print(c.partition.ID(), &c.unread[i]); err != nil {
				break
			}
		}
		if err == nil {
			err = p.writer.Flush()
		}
		if err != nil {
			stop(err) // under the lock, so that no other partition prints past the limit
		}
	}

	var workers sync.WaitGroup
	workers.Go(func() { stop(out.awaitClose(ctx)) })
	for _, c := range cursors {
		workers.Go(func() {
			var err error
			for err == nil && ctx.Err() == nil {
				printUnread(c)
				c.unread, err = c.reader.Fetch(ctx)
			}
			stop(err)
		})
	}
	workers.Wait()

	if err := context.Cause(ctx); !errors.Is(err, context.Cause(parent)) {
		return err
	}
	return errInterrupted
}
