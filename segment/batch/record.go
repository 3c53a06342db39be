// Package batch encodes and decodes Kafka's record batches (magic 2), the unit
// in which a log is written, checksummed and compressed. It does no I/O.
package batch

import (
	"time"

	"github.com/furrow/furrow/internal/base/wire"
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
var NoTime = wire.NoTime

const noTimestamp = wire.NoTimestamp
