package view

import (
	"context"
	"time"

	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// Fetch is Poll, but waits for at least one record.
func (r *Reader) Fetch(ctx context.Context) (recs []batch.Record, err error) {
	err = r.await(ctx, func() (bool, error) {
		polled, err := r.Poll()
		if len(polled) > 0 { // an empty one would keep its array alive during the wait
			recs = polled
		}
		return len(polled) > 0, err
	})
	return recs, err
}

// Wait returns once the reader is not at the end.
func (r *Reader) Wait(ctx context.Context) error {
	return r.await(ctx, func() (bool, error) {
		end, err := r.End()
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
		case <-r.buffersExpired():
			r.dropBuffers()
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

// keepBuffers is how long a reader keeps its buffers once it has had to wait. Records
// that come meanwhile do not put that off, or a trickle would keep the memory of one
// large batch for good.
const keepBuffers = time.Second

// buffersExpired returns the channel that says when to drop the buffers, or nil if
// there are none.
func (r *Reader) buffersExpired() <-chan time.Time {
	if r.hasBuffers && r.expiry == nil {
		r.expiry = time.After(keepBuffers)
	}
	return r.expiry
}

// dropBuffers lets go of all that the reader has read, and keeps its place.
func (r *Reader) dropBuffers() {
	if r.batch != nil {
		r.MoveTo(r.offset) // the scanner is past the rest of the batch
	}
	span := r.scan.Span
	r.scan = segment.Scanner{ReadSize: min(minRead, r.opts.MaxBytes), Keep: r.scan.Keep}
	r.scan.Reset(r.segment, span)
	r.batch, r.last, r.decoder, r.records, r.ahead = nil, lastBatch{}, batch.Decoder{}, nil, nil
	r.hasBuffers, r.expiry = false, nil
}
