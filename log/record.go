package log

import "github.com/furrow/furrow/segment/batch"

type (
	// Record is one entry of a log:
	//
	//	Offset  int64     // set on read, ignored on append
	//	Time    time.Time // in milliseconds; zero means now on append, and none stored on read
	//	Key     []byte    // nil and empty stay distinct
	//	Value   []byte    // likewise
	//	Headers []Header
	Record = batch.Record

	// Header is a piece of a record's metadata: a UTF-8 Key and a Value.
	Header = batch.Header

	// Codec is a way to compress a batch. The default is [Uncompressed].
	Codec = batch.Codec
)

// Kafka's codecs. Each append is compressed on its own, so they pay for appends
// of many records.
const (
	Uncompressed = batch.Uncompressed
	Gzip         = batch.Gzip
	Snappy       = batch.Snappy
	LZ4          = batch.LZ4
	Zstd         = batch.Zstd
)

// NoTime is the Time of a record that is to be stored without a timestamp.
var NoTime = batch.NoTime

// Position is where a record is in its topic.
type Position struct {
	Partition int
	Offset    int64
}
