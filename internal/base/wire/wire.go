// Package wire says which records Kafka's format can hold, and how many bytes they take.
// The encoder and the producer, which must know before it queues a record, share it.
package wire

import (
	"fmt"
	"math"
	"math/bits"
	"time"
	"unicode/utf8"

	"github.com/furrow/furrow/log/logerr"
)

const (
	// MaxHeaders bounds what one decoded record can cost in memory.
	MaxHeaders = 1 << 16

	// NoTimestamp is how Kafka stores the absence of a time.
	NoTimestamp = -1

	// zeroSeconds is time.Time{}.Unix().
	zeroSeconds = -62135596800

	// maxSeconds keeps a time in milliseconds within an int64.
	maxSeconds = math.MaxInt64/1000 - 1
)

// NoTime is the time that is stored as [NoTimestamp].
var NoTime = time.Time{}.Add(1)

// Millis returns the timestamp to store for t, and whether there is one.
func Millis(t time.Time, now int64) (int64, bool) {
	switch sec := t.Unix(); {
	case sec >= 0 && sec <= maxSeconds:
		return sec*1000 + int64(t.Nanosecond()/1e6), true
	case sec == zeroSeconds && t.Nanosecond() == 0:
		return now, true
	default:
		return NoTimestamp, t.Equal(NoTime)
	}
}

// TimeError refuses a batch's record, for whose time Millis has no timestamp.
func TimeError(record int, t time.Time) error {
	return fmt.Errorf("%w: the time of record %d, in the year %d, is before 1970 or too far ahead", logerr.ErrInvalid, record, t.Year())
}

// SizeError refuses the one of a batch's count records that takes it over the limit.
func SizeError(record, count int, size, limit int64) error {
	return fmt.Errorf("%w: record %d of %d takes the batch to %d bytes, over the limit of %d", logerr.ErrTooLarge, record, count, size, limit)
}

// Zigzag maps numbers near zero, of either sign, to small ones.
func Zigzag(v int64) uint64 { return uint64(v<<1) ^ uint64(v>>63) }

// VarintSize divides the bit length by 7, rounding up, with a multiplication.
func VarintSize(v int64) int64 { return int64(bits.Len64(Zigzag(v))*9+64) >> 6 }

// FieldSize is the size of n bytes with their length. A null field is as long
// as an empty one.
func FieldSize(n int) int64 { return VarintSize(int64(n)) + int64(n) }

// PrefixSize is the size of what comes between a record's length and its key: the
// attributes, and the time and offset relative to the batch's first record.
func PrefixSize(timeDelta int64, record int) int64 {
	return 1 + VarintSize(timeDelta) + VarintSize(int64(record))
}

type header = struct {
	Key   string
	Value []byte
}

// HeadersSize validates the headers of a batch's record and returns their encoded size,
// their count included.
func HeadersSize[H ~header](record int, headers []H) (int64, error) {
	if len(headers) > MaxHeaders {
		return 0, fmt.Errorf("%w: record %d has %d headers, over the limit of %d", logerr.ErrTooLarge, record, len(headers), MaxHeaders)
	}
	size := VarintSize(int64(len(headers)))
	for i := range headers {
		h := header(headers[i])
		if !utf8.ValidString(h.Key) {
			return 0, fmt.Errorf("%w: the key of header %d of record %d is not UTF-8", logerr.ErrInvalid, i, record)
		}
		size += FieldSize(len(h.Key)) + FieldSize(len(h.Value))
	}
	return size, nil
}

// MaxGrowth is how many more bytes a record can take further into a batch than as its
// first, for the time delta, the offset delta and the length.
const MaxGrowth = 9 + 4 + 1

// FirstRecordSize validates a record, and returns its size as the first of a batch.
func FirstRecordSize[H ~header](t time.Time, key, value []byte, headers []H) (int64, error) {
	if _, ok := Millis(t, 0); !ok {
		return 0, TimeError(0, t)
	}
	size, err := HeadersSize(0, headers)
	if err != nil {
		return 0, err
	}
	size += PrefixSize(0, 0) + FieldSize(len(key)) + FieldSize(len(value))
	return VarintSize(size) + size, nil
}
