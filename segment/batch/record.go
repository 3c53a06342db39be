// Package batch encodes and decodes Kafka's record batches (magic 2), the unit
// in which a log is written, checksummed and compressed. It does no I/O.
package batch

import (
	"math"
	"time"
)

// Record is one entry of a log. Nil and empty keys and values stay distinct.
type Record struct {
	// Offset is the record's place in its partition. It is set on read and
	// ignored on append.
	Offset int64

	// Time is stored in whole milliseconds, from 1970 on. On append the zero
	// Time means now, and [NoTime] stores none. On read the zero Time means
	// that none is stored.
	Time time.Time

	Key     []byte
	Value   []byte
	Headers []Header // order and duplicates are kept
}

// Header is a piece of a record's metadata. Key must be UTF-8.
type Header struct {
	Key   string
	Value []byte
}

// NoTime is the [Record.Time] that stores a record without a timestamp. It is
// an instant in the year 1 that no clock produces.
var NoTime = time.Time{}.Add(1)

const (
	// noTimestamp is how Kafka stores the absence of a time.
	noTimestamp = -1

	// zeroSeconds is time.Time{}.Unix().
	zeroSeconds = -62135596800

	// maxSeconds keeps a time in milliseconds within an int64.
	maxSeconds = math.MaxInt64/1000 - 1
)

// millis returns the timestamp to store for t, and whether there is one.
func millis(t time.Time, now int64) (int64, bool) {
	switch sec := t.Unix(); {
	case sec >= 0 && sec <= maxSeconds:
		return sec*1000 + int64(t.Nanosecond()/1e6), true
	case sec == zeroSeconds && t.Nanosecond() == 0:
		return now, true
	default:
		return noTimestamp, t.Equal(NoTime)
	}
}
