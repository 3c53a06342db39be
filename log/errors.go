package log

import "github.com/furrow/furrow/log/logerr"

// The kinds of failure. Test for them with [errors.Is]; the messages name the
// topic, partition, file and offsets concerned.
var (
	// ErrNotFound is a store, topic, partition or record that is not there.
	ErrNotFound = logerr.ErrNotFound

	// ErrOutOfRange is an offset outside a partition's bounds. See [RangeError].
	ErrOutOfRange = logerr.ErrOutOfRange

	// ErrConflict is a conditional append that lost, see [ConflictError] and
	// [SequenceError], or a change that something else stands in the way of.
	ErrConflict = logerr.ErrConflict

	// ErrTooLarge is an append or a setting over a limit. Nothing was stored.
	ErrTooLarge = logerr.ErrTooLarge

	// ErrInvalid is a name, setting or record that is not allowed. Nothing was
	// stored.
	ErrInvalid = logerr.ErrInvalid

	// ErrFull is a full disk, or a store at [Options.MaxBytes]. Nothing was
	// stored, and appends work again once there is room.
	ErrFull = logerr.ErrFull

	// ErrCorrupt is damaged or missing data. In a log it is a [CorruptError].
	ErrCorrupt = logerr.ErrCorrupt

	// ErrTruncated tells a reader that records it has read were removed from
	// the end of the log.
	ErrTruncated = logerr.ErrTruncated

	// ErrFormat is data from a Kafka before 0.11 or from a newer Furrow. It is
	// left untouched.
	ErrFormat = logerr.ErrFormat

	// ErrFailed is a partition that no longer knows what is on disk, as after a
	// failed sync. It can be read, and takes appends again once the store is
	// reopened. The append that met the failure may or may not be stored.
	ErrFailed = logerr.ErrFailed

	// ErrLocked is a store that another writer, or a Kafka broker, has open.
	ErrLocked = logerr.ErrLocked

	// ErrReadOnly is a change to a store opened with [Options.ReadOnly].
	ErrReadOnly = logerr.ErrReadOnly

	// ErrClosed is a call on a closed store or a deleted topic.
	ErrClosed = logerr.ErrClosed
)

type (
	// CorruptError describes a stretch of a log that cannot be read. It matches
	// [ErrCorrupt].
	//
	//	Topic       string
	//	Partition   int
	//	File        string // the damaged file, or where a missing one should be
	//	Position    int64  // the byte at which the damage starts
	//	Length      int64  // of the damaged bytes; 0 when they are missing
	//	First, Next int64  // the first offset lost, and where reading can go on
	//	Reason      string
	CorruptError = logerr.CorruptError

	// RangeError is an offset outside a partition's bounds. It matches
	// [ErrOutOfRange].
	//
	//	Topic      string
	//	Partition  int
	//	Offset     int64 // what was asked for
	//	Start, End int64 // the bounds at that moment
	RangeError = logerr.RangeError

	// SequenceError is an idempotent append out of order. It matches [ErrConflict].
	//
	//	Topic     string
	//	Partition int
	//	Producer  int64
	//	Sequence  int64 // what the caller gave
	//	Next      int64 // what the producer's next append must give
	SequenceError = logerr.SequenceError

	// ConflictError is a conditional append that lost. It matches [ErrConflict].
	//
	//	Topic     string
	//	Partition int
	//	Expected  int64 // the offset that the caller named
	//	Next      int64 // the offset that the next record will really get
	//	Key       []byte // for AppendIfLatest, the key
	//	Latest    int64  // and the offset of its newest record, or NoRecord
	ConflictError = logerr.ConflictError
)
