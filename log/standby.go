package log

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
)

// OpenWhenFree is [Open] for a standby: while another writer has the store, it
// waits. When that one closes it or dies, exactly one of those that wait takes
// over, within about 50 ms, and recovers the store. If ctx ends first, the error
// matches both ctx's and [ErrLocked].
func OpenWhenFree(ctx context.Context, dir string, opts Options) (*Store, error) {
	// A call that blocks on the lock could not be cancelled.
	const longestPause = 50 * time.Millisecond
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		s, err := Open(dir, opts)
		if !errors.Is(err, ErrLocked) {
			return s, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// Epoch returns how often a writer has taken the store over, by [Open] or
// [OpenWhenFree], since it was created. It only rises, so it can fence off a former
// owner elsewhere. Each batch has the epoch of its writer as Kafka's leader epoch.
func (s *Store) Epoch() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.refresh() // the epoch last known is the best there is
	return int(s.catalog.Epoch)
}

// nextEpoch also heeds the partitions, since Kafka or a mirror's source may have
// stamped them, and furrow.json may be an older copy.
func nextEpoch(root *catalog.Root, topics []surveyed) int32 {
	last := int64(-1)
	if root.Dirs[0].Has(catalog.FileName) {
		last = int64(root.Catalog.Epoch)
	}
	for _, t := range topics {
		for _, plan := range t.plans {
			last = max(last, plan.Epoch)
		}
	}
	return int32(min(last+1, math.MaxInt32))
}

// recordTakeover saves the new epoch, and what else the survey has found.
func (s *Store) recordTakeover(root *catalog.Root) error {
	s.catalog = root.Catalog
	s.catalog.Epoch = s.env.Epoch
	// A directory is new until a catalog knows of it.
	for i := 0; root.Changed && i < len(s.directories()); i++ {
		if err := vfs.SyncParents(s.env.FS, s.directories()[i]); err != nil {
			return err
		}
	}
	err := s.record(s.catalog, s.env.Space.Replace)
	if errors.Is(err, ErrFull) && !root.Changed {
		s.env.Logger.Warn("no room to save the new epoch, so the next writer may get the same", "store", s.dir, "error", err)
		return nil
	}
	return err
}
