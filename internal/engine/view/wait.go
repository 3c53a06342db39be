package view

import (
	"context"
	"time"

	"github.com/furrow/furrow/segment/batch"
)

// Fetch is Poll, but waits for at least one record.
func (r *Reader) Fetch(ctx context.Context) (recs []batch.Record, err error) {
	err = r.await(ctx, func() (bool, error) {
		recs, err = r.Poll()
		return len(recs) > 0, err
	})
	return recs, err
}

// Wait returns once the reader is not at the end.
func (r *Reader) Wait(ctx context.Context) error {
	return r.await(ctx, func() (bool, error) {
		end, err := r.end()
		return r.offset < end, err
	})
}

// await calls ready whenever the end has moved, until that says so or fails.
func (r *Reader) await(ctx context.Context, ready func() (bool, error)) error {
	v := r.v
	moved := &v.grown
	if r.opts.DurableOnly {
		moved = &v.synced
	}
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		if err := ctx.Err(); err != nil {
			return err
		}
		seen := r.limit(-1)
		if done, err := ready(); done || err != nil {
			return err
		}
		wake := moved.Arm()
		if r.limit(-1) != seen || r.generation.Ended() || r.offset < v.Start() {
			continue
		}
		if err := v.checkGrowing(); err != nil {
			return err
		}
		var lookAgain <-chan time.Time
		if v.dir.ReadOnly {
			lookAgain = time.After(pause)
		}
		select {
		case <-wake:
		case <-lookAgain:
		case <-ctx.Done():
		}
	}
}

// A writer in another process cannot wake us, and its mapped writes raise no
// file event, so a read-only partition looks again after a pause.
const (
	minPause = time.Millisecond
	maxPause = 50 * time.Millisecond
)
