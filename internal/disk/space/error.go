package space

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/log/logerr"
)

// FullError is a write for which there is no room. It matches logerr.ErrFull.
type FullError struct {
	Priority Priority
	Need     int64 // the bytes asked for

	// If it was the cap that refused, limit is how much of it the priority may use.
	maxBytes, limit int64

	// Otherwise it was the disk of this directory, and cause is the system's error,
	// unless the write was not even tried.
	dir   string
	cause error

	temporary bool
	neverDrop bool // DropOldest cannot make the room, and some topics are exempt from it
}

const neverDropNote = "; DropOldest takes nothing from the topics with NeverDrop, and the others hold too little"

// Error says what would help.
func (e *FullError) Error() string {
	const remedies = "delete records or a topic, or lower the retention"
	switch {
	case e.Hopeless():
		return fmt.Sprintf("%v: %d bytes can never fit under the store's MaxBytes of %d; raise that", logerr.ErrFull, e.Need, e.maxBytes)
	case e.neverDrop:
		return fmt.Sprintf("%v: %d more bytes do not fit under the store's MaxBytes of %d; raise that, %s%s",
			logerr.ErrFull, e.Need, e.maxBytes, remedies, neverDropNote)
	case e.maxBytes > 0 && e.Priority <= RunAhead:
		return fmt.Sprintf("%v: %d more bytes do not fit under the store's MaxBytes of %d; raise that, let groups catch up, %s",
			logerr.ErrFull, e.Need, e.maxBytes, remedies)
	case e.maxBytes > 0:
		return fmt.Sprintf("%v: %d more bytes do not fit under the store's MaxBytes of %d, even in its spare eighth; raise MaxBytes, %s",
			logerr.ErrFull, e.Need, e.maxBytes, remedies)
	case e.cause != nil:
		return fmt.Sprintf("%v; free some space on the disk of %s, %s", e.cause, e.dir, remedies)
	default:
		return fmt.Sprintf("%v: the disk of %s is full, and what is left is for freeing space; free some, %s", logerr.ErrFull, e.dir, remedies)
	}
}

// Unwrap returns logerr.ErrFull, or the system's error that matches it.
func (e *FullError) Unwrap() error {
	if e.cause != nil {
		return e.cause
	}
	return logerr.ErrFull
}

// Temporary reports whether the write only has to wait for older records to be finished.
// Package consumer does not count it as a failed attempt.
func (e *FullError) Temporary() bool { return e.temporary }

// Hopeless reports whether not even an empty store would have the room.
func (e *FullError) Hopeless() bool {
	return e.maxBytes > 0 && e.Need > e.maxBytes-e.maxBytes/8 && e.Need > e.limit
}

// Refused reports whether err is a write that was not even tried, and so left nothing.
func Refused(err error) bool {
	full, ok := errors.AsType[*FullError](err)
	return ok && full.cause == nil
}

func capRefused(err error) bool {
	full, ok := errors.AsType[*FullError](err)
	return ok && full.maxBytes > 0
}
