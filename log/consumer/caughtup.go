package consumer

import (
	"context"
	"errors"

	"github.com/furrow/furrow/log"
)

// UntilCaughtUp returns a context that also ends once the group has committed all
// that the member's topics hold now, or what a truncation leaves of that. With it, [Run] works
// off a backlog and returns. Call stop when done with it, as for [context.WithCancel].
func (m *Member) UntilCaughtUp(ctx context.Context) (_ context.Context, stop context.CancelFunc) {
	ends := map[*log.Partition]int64{}
	for _, t := range m.topics {
		for _, p := range t.Partitions() {
			_, ends[p] = p.Bounds()
		}
	}
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for p, end := range ends {
			if m.awaitCommitted(ctx, p, end) != nil {
				return // Run meets the failure too, and must not take it for the end
			}
		}
		stop()
	}()
	return ctx, stop
}

// awaitCommitted waits for the group to commit up to end, or up to where p ends if
// that comes to be lower.
func (m *Member) awaitCommitted(ctx context.Context, p *log.Partition, end int64) error {
	for {
		_, now := p.Bounds()
		end = min(end, now)
		brief, cancel := context.WithTimeout(ctx, refreshEvery)
		err := m.coordinator.group.Wait(brief, p, end)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}
