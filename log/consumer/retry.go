package consumer

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// Retry is a policy for records whose handler fails or panics. Counts and delays
// are committed, so they hold across a restart.
type Retry struct {
	// Attempts is the most for one record, the first included, or [Forever]. The
	// default is one.
	Attempts int

	// Delay is the wait after the first attempt. It doubles after each further
	// one, up to MaxDelay. The defaults are 100 ms, and a minute or Delay if that
	// is more.
	Delay, MaxDelay time.Duration

	// Jitter, from 0 to 1, is the largest part of each delay that is taken off at
	// random, so that records that failed together do not return together. The
	// default is none.
	Jitter float64

	// CountCrashes counts an attempt during which the process dies, so that a record
	// that kills it runs out of attempts. The first two crashes only find the records
	// that were running. Each of those is then tried while no other call runs, of any
	// Run on the store that has this set, and only such an attempt is counted. Records
	// cost nothing more until there has been a crash. The source must be a [Member].
	// The default is not to count them.
	CountCrashes bool
}

// Forever is the [Retry.Attempts] that never run out.
const Forever = math.MaxInt

// delay returns the wait after that many attempts.
func (r Retry) delay(attempts int) time.Duration {
	delay := r.MaxDelay
	if doublings := attempts - 1; r.Delay <= r.MaxDelay>>doublings {
		delay = r.Delay << doublings
	}
	return delay - time.Duration(r.Jitter*rand.Float64()*float64(delay))
}

// Permanent marks a handler's error as one that no further attempt would mend.
// It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// IsPermanent reports whether err is, or wraps, an error from [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// RetryAfter marks a handler's error with the wait before the next attempt, which
// takes the place of the delay from [Retry], whatever its MaxDelay and Jitter. The
// attempt counts, so it may still be the last. It returns nil for nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return retryAfterError{err, max(wait, 0)}
}

type retryAfterError struct {
	error
	wait time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }

// Snooze returns an error by which a handler asks for its record again after a wait.
// That is no failure and uses no attempt, so it needs no [Retry]. The worker is free
// meanwhile, and the records that are ordered behind this one wait with it.
func Snooze(wait time.Duration) error { return snoozeError{max(wait, 0)} }

// IsSnooze reports whether err is, or wraps, an error from [Snooze].
func IsSnooze(err error) bool { return errors.As(err, new(snoozeError)) }

type snoozeError struct{ wait time.Duration }

func (e snoozeError) Error() string { return fmt.Sprintf("snoozed for %v", e.wait) }
