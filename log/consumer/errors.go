package consumer

import (
	"fmt"
	"strings"

	"github.com/furrow/furrow/log"
)

// MissedError names offsets that were removed before the group had finished
// them. It matches [log.ErrOutOfRange].
type MissedError struct {
	Topic       string
	Partition   int
	First, Next int64 // Next is the first offset that is not missed
}

// Error names the partition and the offsets.
func (e *MissedError) Error() string {
	return fmt.Sprintf("%s-%d: offsets %d to %d were removed before the group consumed them", e.Topic, e.Partition, e.First, e.Next-1)
}

// Unwrap returns [log.ErrOutOfRange].
func (e *MissedError) Unwrap() error { return log.ErrOutOfRange }

// HandlerError is a call of the handler that failed or panicked.
type HandlerError struct {
	// These are the record's, or those of a batch's first.
	Topic     string
	Partition int
	Offset    int64
	Attempt   int

	Records int    // in the call; more than one only in a batch
	Err     error  // what the handler returned, or panicked with
	Stack   []byte // of a panic, and otherwise nil
}

// Error names the record and the cause, and ends with the stack of a panic.
func (e *HandlerError) Error() string {
	var s strings.Builder
	if e.Records > 1 {
		fmt.Fprintf(&s, "batch of %d from ", e.Records)
	}
	fmt.Fprintf(&s, "%s-%d, offset %d, attempt %d: %v", e.Topic, e.Partition, e.Offset, e.Attempt, e.Err)
	if e.Stack != nil {
		fmt.Fprintf(&s, "\n\n%s", e.Stack)
	}
	return s.String()
}

// Unwrap returns Err.
func (e *HandlerError) Unwrap() error { return e.Err }
