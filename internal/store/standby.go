package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/furrow/furrow/log/logerr"
)

// OpenWhenFree is Open that waits while another writer has the store. If ctx ends
// meanwhile, the error matches both ctx's and ErrLocked.
func OpenWhenFree(ctx context.Context, dir string, opts Options) (*Store, error) {
	// A call that blocks on the lock could not be cancelled.
	const maxPause = 50 * time.Millisecond
	for pause := time.Millisecond; ; pause = min(2*pause, maxPause) {
		s, err := Open(dir, opts)
		if !errors.Is(err, logerr.ErrLocked) {
			return s, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}
