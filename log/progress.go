package log

import (
	"fmt"
	"math"
	"time"

	"github.com/furrow/furrow/internal/engine/state"
)

// Progress is how far a group has got in a partition.
type Progress struct {
	// Offset is the committed offset: the group has finished all below it.
	Offset int64

	// Finished is what it has finished beyond Offset, in order.
	Finished []OffsetRange

	// Retries are the records that wait for another attempt, in order.
	Retries []RetryState
}

// OffsetRange is the offsets from First up to, and without, Next.
type OffsetRange struct{ First, Next int64 }

// RetryState is a record that has failed, and waits for another attempt.
type RetryState struct {
	Offset   int64
	Attempts int       // how many have been made
	Due      time.Time // of the next one, in whole milliseconds
}

// maxProgress bounds the ranges and retries of one commit.
const maxProgress = 1 << 20

func (p Progress) stored() (state.Progress, error) {
	if n := len(p.Finished) + len(p.Retries); n > maxProgress {
		return state.Progress{}, fmt.Errorf("%w: %d ranges and retries, over the limit of %d", ErrTooLarge, n, maxProgress)
	}
	if p.Offset < 0 {
		return state.Progress{}, fmt.Errorf("%w: offset %d is negative", ErrOutOfRange, p.Offset)
	}
	s := state.Progress{Offset: p.Offset}
	for _, r := range p.Finished {
		if r.First < 0 || r.First > r.Next {
			return state.Progress{}, fmt.Errorf("%w: the range from %d to %d is negative, or ends before it starts", ErrOutOfRange, r.First, r.Next)
		}
		s.Finished = append(s.Finished, state.Range(r))
	}
	for _, r := range p.Retries {
		retry, err := r.stored()
		if err != nil {
			return state.Progress{}, fmt.Errorf("the retry of offset %d: %w", r.Offset, err)
		}
		s.Retries = append(s.Retries, retry)
	}
	return s, nil
}

// maxAttempts leaves room to count one more.
const maxAttempts = math.MaxInt - 1

func (r RetryState) stored() (state.Retry, error) {
	due := r.Due.Add(time.Millisecond - 1).UnixMilli() // rounded up, so that no attempt comes early
	switch {
	case r.Offset < 0 || r.Offset == math.MaxInt64:
		return state.Retry{}, fmt.Errorf("%w: no record has that offset", ErrOutOfRange)
	case r.Attempts < 0 || r.Attempts > maxAttempts:
		return state.Retry{}, fmt.Errorf("%w: Attempts is %d, and not from 0 to %d", ErrInvalid, r.Attempts, maxAttempts)
	case time.UnixMilli(due).Sub(r.Due).Abs() >= time.Millisecond:
		return state.Retry{}, fmt.Errorf("%w: Due is beyond what Unix milliseconds can hold", ErrInvalid)
	}
	return state.Retry{Offset: r.Offset, Attempts: int64(r.Attempts), Due: due}, nil
}

func progressOf(s state.Progress) Progress {
	p := Progress{Offset: s.Offset}
	for _, r := range s.Finished {
		p.Finished = append(p.Finished, OffsetRange(r))
	}
	for _, r := range s.Retries {
		attempts := min(max(r.Attempts, 0), maxAttempts) // a store may hold any count
		p.Retries = append(p.Retries, RetryState{r.Offset, int(attempts), time.UnixMilli(r.Due)})
	}
	return p
}
