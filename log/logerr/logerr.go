// Package logerr holds the errors that every Furrow package returns. Package
// log re-exports all of them, so only a program that uses a lower package
// alone, such as segment, needs to import it.
//
// Test for the values with [errors.Is] and for the types with [errors.As].
package logerr

import (
	"errors"
	"fmt"
	"strings"
)

// The kinds of failure. Package log documents each of them.
var (
	ErrNotFound   = errors.New("not found")
	ErrOutOfRange = errors.New("offset out of range")
	ErrConflict   = errors.New("conflict")
	ErrTooLarge   = errors.New("too large")
	ErrInvalid    = errors.New("invalid argument")
	ErrFull       = errors.New("no space left")
	ErrCorrupt    = errors.New("damaged data")
	ErrTruncated  = errors.New("log truncated")
	ErrFormat     = errors.New("unsupported format")
	ErrFailed     = errors.New("partition failed")
	ErrLocked     = errors.New("store is locked")
	ErrReadOnly   = errors.New("store is read-only")
	ErrClosed     = errors.New("closed")
)

// CorruptError describes a stretch of a log that cannot be read. It matches
// [ErrCorrupt].
type CorruptError struct {
	Topic     string // empty when a segment is read on its own
	Partition int
	File      string // the damaged file, or where a missing one should be
	Position  int64  // the byte in File at which the damage starts
	Length    int64  // the number of damaged bytes; 0 when they are missing
	First     int64  // the first offset that cannot be read
	Next      int64  // the offset at which reading can go on; First if that is unknown or no offset is lost
	Reason    string
}

// Error names the file, the position, the offsets and the reason.
func (e *CorruptError) Error() string {
	var s strings.Builder
	if e.Topic != "" {
		fmt.Fprintf(&s, "%s-%d: ", e.Topic, e.Partition)
	}
	if e.Position+e.Length+e.First+e.Next == 0 && e.File != "" { // no place in a log
		return fmt.Sprintf("%s%v in %s: %s", &s, ErrCorrupt, e.File, e.Reason)
	}
	fmt.Fprintf(&s, "%v at byte %d", ErrCorrupt, e.Position)
	if e.File != "" {
		fmt.Fprintf(&s, " of %s", e.File)
	}
	switch {
	case e.Next > e.First+1:
		fmt.Fprintf(&s, ", offsets %d to %d", e.First, e.Next-1)
	case e.Next > e.First:
		fmt.Fprintf(&s, ", offset %d", e.First)
	default:
		fmt.Fprintf(&s, ", where offset %d is due", e.First)
	}
	return s.String() + ": " + e.Reason
}

// Unwrap returns [ErrCorrupt].
func (e *CorruptError) Unwrap() error { return ErrCorrupt }

// RangeError reports an offset outside a partition's bounds. It matches
// [ErrOutOfRange].
type RangeError struct {
	Topic      string
	Partition  int
	Offset     int64 // what was asked for
	Start, End int64 // the bounds at that moment
}

// Error names the offset and the bounds.
func (e *RangeError) Error() string {
	return fmt.Sprintf("%s-%d: %v: %d, where the log starts at %d and the next offset is %d",
		e.Topic, e.Partition, ErrOutOfRange, e.Offset, e.Start, e.End)
}

// Unwrap returns [ErrOutOfRange].
func (e *RangeError) Unwrap() error { return ErrOutOfRange }

// SequenceError reports an idempotent append that neither follows on from its
// producer's last nor repeats a recent one. It matches [ErrConflict].
type SequenceError struct {
	Topic     string
	Partition int
	Producer  int64
	Sequence  int64 // what the caller gave
	Next      int64 // what the producer's next append must give
}

// Error names both sequences, and says which way they differ.
func (e *SequenceError) Error() string {
	why := "the records between are missing"
	if e.Sequence < e.Next {
		why = "this is no repeat of one of its last five appends"
	}
	return fmt.Sprintf("%s-%d: %v: producer %d sent sequence %d where %d is due: %s",
		e.Topic, e.Partition, ErrConflict, e.Producer, e.Sequence, e.Next, why)
}

// Unwrap returns [ErrConflict].
func (e *SequenceError) Unwrap() error { return ErrConflict }

// ConflictError reports a conditional append whose condition did not hold. It
// matches [ErrConflict].
type ConflictError struct {
	Topic     string
	Partition int
	Expected  int64 // the offset that the caller named
	Next      int64 // the offset that the next record will really get

	// Key is set if the condition was on the offset of a key's newest record.
	// Latest is then the true offset, or -1 if the key has no record.
	Key    []byte
	Latest int64
}

// Error names both offsets.
func (e *ConflictError) Error() string {
	if e.Key != nil {
		return fmt.Sprintf("%s-%d: %v: the newest record with key %q is at offset %d, not %d",
			e.Topic, e.Partition, ErrConflict, e.Key, e.Latest, e.Expected)
	}
	return fmt.Sprintf("%s-%d: %v: the next offset is %d, not %d", e.Topic, e.Partition, ErrConflict, e.Next, e.Expected)
}

// Unwrap returns [ErrConflict].
func (e *ConflictError) Unwrap() error { return ErrConflict }
