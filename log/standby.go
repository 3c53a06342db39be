package log

import (
	"context"
	"fmt"

	"github.com/furrow/furrow/internal/store"
)

// OpenWhenFree is [Open] for a standby: while another writer has the store, it
// waits. When that one closes it or dies, exactly one of those that wait takes
// over, within about 50 ms, and recovers the store. If ctx ends first, the error
// matches both ctx's and [ErrLocked].
func OpenWhenFree(ctx context.Context, dir string, opts Options) (*Store, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	return open(dir, opts, func(dir string, opts store.Options) (*store.Store, error) { return store.OpenWhenFree(ctx, dir, opts) })
}

// Epoch returns how often a writer has taken the store over, by [Open] or
// [OpenWhenFree], since it was created. It only rises, so it can fence off a former
// owner elsewhere. Each batch has the epoch of its writer as Kafka's leader epoch,
// except in a partition that a broker has had, which keeps the broker's.
func (s *Store) Epoch() int { return s.inner.Topics.Epoch() }
