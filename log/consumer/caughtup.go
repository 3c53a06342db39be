package consumer

import (
	"context"

	"github.com/furrow/furrow/log"
)

// UntilCaughtUp returns a context that also ends once the group has committed all
// that the member's topics hold now. With it, [Run] works off a backlog and returns.
// Call stop when done with it, as for [context.WithCancel].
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
			if m.roster.group.Wait(ctx, p, end) != nil {
				return // Run meets the failure too, and must not take it for the end
			}
		}
		stop()
	}()
	return ctx, stop
}
