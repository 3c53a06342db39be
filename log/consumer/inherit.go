package consumer

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// maxAttempts is where the count of a record's attempts stops, so that the next is
// still below [Forever].
const maxAttempts = math.MaxInt - 2

// normalized returns a copy of a lease's progress in the form that a cursor and a
// window rely on, whatever the source has stored: ranges in order, apart, not empty
// and not below the offset; retries in order, with counts that can be added to.
func normalized(p log.Progress) log.Progress {
	ranges := slices.Clone(p.Finished)
	slices.SortFunc(ranges, func(a, b log.OffsetRange) int { return cmp.Compare(a.First, b.First) })
	result := log.Progress{Offset: p.Offset}
	for _, r := range ranges {
		r.First = max(r.First, p.Offset)
		switch last := len(result.Finished) - 1; {
		case r.First >= r.Next:
		case last >= 0 && r.First <= result.Finished[last].Next:
			result.Finished[last].Next = max(result.Finished[last].Next, r.Next)
		default:
			result.Finished = append(result.Finished, r)
		}
	}
	for _, r := range p.Retries {
		r.Attempts = min(max(r.Attempts, 0), maxAttempts)
		result.Retries = append(result.Retries, r)
	}
	slices.SortStableFunc(result.Retries, func(a, b log.RetryState) int { return cmp.Compare(a.Offset, b.Offset) })
	return result
}

// longestWait returns how far off an inherited retry can be. A stored time is further off
// if the clock has been set back, or the delays have been shortened.
func (s *stream) longestWait() time.Duration {
	s.engine.lock()
	defer s.engine.unlock()
	if s.engine.opts.retries() {
		return max(s.note.LongestWait, s.engine.opts.Retry.MaxDelay)
	}
	return s.note.LongestWait
}

// resumed brings an inherited retry, which may be nil, within the longest wait.
func resumed(retry *log.RetryState, longestWait time.Duration) *log.RetryState {
	if retry != nil && time.Until(retry.Due) > longestWait {
		retry.Due = time.Now().Add(longestWait)
	}
	return retry
}
