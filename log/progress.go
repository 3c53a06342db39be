package log

import (
	"fmt"
	"time"

	"github.com/furrow/furrow/internal/state"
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

// mostProgress bounds the ranges and retries of one commit.
const mostProgress = 1 << 20

func (p Progress) stored() (state.Progress, error) {
	if n := len(p.Finished) + len(p.Retries); n > mostProgress {
		return state.Progress{}, fmt.Errorf("%w: %d ranges and retries, over the limit of %d", ErrTooLarge, n, mostProgress)
	}
	s, sound := state.Progress{Offset: p.Offset}, p.Offset >= 0
	for _, r := range p.Finished {
		s.Finished, sound = append(s.Finished, state.Range(r)), sound && r.First >= 0 && r.First <= r.Next
	}
	for _, r := range p.Retries {
		// Rounded up, so that no attempt comes early.
		due := r.Due.Add(time.Millisecond - 1).UnixMilli()
		s.Retries, sound = append(s.Retries, state.Retry{Offset: r.Offset, Attempts: int64(r.Attempts), Due: due}), sound && r.Offset >= 0
	}
	if !sound {
		return s, fmt.Errorf("%w: an offset is negative, or a range ends before it starts", ErrOutOfRange)
	}
	return s, nil
}

func progressOf(s state.Progress) Progress {
	p := Progress{Offset: s.Offset}
	for _, r := range s.Finished {
		p.Finished = append(p.Finished, OffsetRange(r))
	}
	for _, r := range s.Retries {
		p.Retries = append(p.Retries, RetryState{r.Offset, int(r.Attempts), time.UnixMilli(r.Due)})
	}
	return p
}
