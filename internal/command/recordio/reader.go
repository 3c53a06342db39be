package recordio

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/furrow/furrow/segment/batch"
)

const (
	readBufferBytes = 64 << 10
	slabBytes       = 64 << 10

	defaultMaxRecordBytes = 16 << 20
	// JSON spells a control character in six bytes, and field names need room too.
	jsonBytesPerByte = 6
	jsonFramingBytes = 4 << 10
)

var (
	// ErrTooLong reports a line that cannot fit [ReaderOptions.MaxRecordBytes].
	ErrTooLong = errors.New("line is too long")
	// ErrNotRecord reports a line that may be sound data of another kind, but
	// is not a record in the [JSON] or [Kcat] format.
	ErrNotRecord = errors.New("not a JSON record")
	// ErrKcat is an [ErrNotRecord] for a line in the [Kcat] format, where [JSON] was expected.
	ErrKcat = fmt.Errorf("%w: the object has kcat's fields", ErrNotRecord)
)

// LineError is the reason that reading stopped, and where.
type LineError struct {
	Line int64 // from 1
	Err  error
}

// Error returns the line number and the cause.
func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Unwrap returns the cause.
func (e *LineError) Unwrap() error { return e.Err }

// ReaderOptions configures a [Reader]. The zero value reads keyless lines.
type ReaderOptions struct {
	Format Format
	// KeySeparator, in the Lines format, splits each line at its first
	// occurrence into key and value. Only an empty line may lack it.
	KeySeparator string
	// Tombstones, in the Lines format, makes each line the key of a record with a
	// null value. Empty lines are skipped, and white space around a key is an error.
	Tombstones bool
	// MaxRecordBytes bounds memory: a line too long to be a record of this size
	// is refused before the rest of it is read. 0 means 16 MiB; at most 256 MiB.
	MaxRecordBytes int
}

// Reader parses one file or stream into records. Once it has the three bytes that
// could be a byte-order mark, it reads from its source only when it holds no whole line.
type Reader struct {
	in           *bufio.Reader
	format       Format
	keySeparator []byte
	tombstones   bool
	maxLineBytes int

	json jsonParser
	line int64
	slab []byte // small lines share an allocation
	err  error
}

// NewReader returns a Reader of src, which may start with a UTF-8 or UTF-16
// byte-order mark. UTF-16 is converted to UTF-8, and other input keeps its bytes.
// Lines end in LF or CRLF; the last needs neither.
func NewReader(src io.Reader, opts ReaderOptions) *Reader {
	limit := min(opts.MaxRecordBytes, batch.MaxSize)
	if limit <= 0 {
		limit = defaultMaxRecordBytes
	}
	if opts.Format != Lines {
		limit = limit*jsonBytesPerByte + jsonFramingBytes
	}
	text := transform.NewReader(src, unicode.BOMOverride(transform.Nop))
	return &Reader{
		in:           bufio.NewReaderSize(text, readBufferBytes),
		format:       opts.Format,
		keySeparator: []byte(opts.KeySeparator),
		tombstones:   opts.Tombstones,
		json:         jsonParser{kcat: opts.Format == Kcat},
		maxLineBytes: limit + len(opts.KeySeparator),
	}
}

// Read returns the next record, which is the caller's to keep. The error is
// [io.EOF] at the end and otherwise a [*LineError]; later calls repeat it.
//
// The record's Time is zero if the line gives none, and [batch.NoTime] if the
// line says that there is none.
func (r *Reader) Read() (batch.Record, error) {
	if r.err != nil {
		return batch.Record{}, r.err
	}
	rec, err := r.next()
	switch {
	case err == nil:
		return rec, nil
	case errors.Is(err, io.EOF):
		r.err = io.EOF
	default:
		r.err = &LineError{Line: r.line, Err: err}
	}
	return batch.Record{}, r.err
}

// Line returns the number of the line that the latest record came from.
func (r *Reader) Line() int64 { return r.line }

func (r *Reader) next() (batch.Record, error) {
	for {
		line, err := r.readLine()
		if err != nil {
			return batch.Record{}, err
		}
		if r.format == Lines {
			if !r.tombstones {
				return r.splitKey(line)
			}
			if len(line) == 0 {
				continue
			}
			return tombstoneFor(line)
		}
		// Files joined by cat carry a mark each, and here a mark cannot be data.
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		if len(bytes.TrimSpace(line)) > 0 {
			return r.json.parse(line)
		}
	}
}

// tombstoneFor refuses a key that a slip has probably changed: its tombstone would
// delete nothing, and nobody would notice.
func tombstoneFor(key []byte) (batch.Record, error) {
	const useJSON = `if the key really has that, write it as JSON, with "value":null`
	if bytes.IndexByte(key, '\r') >= 0 {
		return batch.Record{}, fmt.Errorf("the key %s has a CR, but lines must end in LF or CRLF; %s", excerpt(key), useJSON)
	}
	if len(bytes.TrimSpace(key)) != len(key) {
		return batch.Record{}, fmt.Errorf("the key %s starts or ends with white space; %s", excerpt(key), useJSON)
	}
	return batch.Record{Key: key}, nil
}

func (r *Reader) splitKey(line []byte) (batch.Record, error) {
	if len(r.keySeparator) == 0 || len(line) == 0 {
		return batch.Record{Value: line}, nil
	}
	key, value, found := bytes.Cut(line, r.keySeparator)
	if !found {
		return batch.Record{}, fmt.Errorf("no key separator %q in %s", r.keySeparator, excerpt(line))
	}
	return batch.Record{Key: key[:len(key):len(key)], Value: value}, nil
}

// readLine returns the next line without its ending, never nil, in memory that
// the Reader does not use again.
func (r *Reader) readLine() ([]byte, error) {
	r.line++
	// Pieces are joined once at the end: growing one slice would take several
	// times the line's size.
	var pieces [][]byte
	line, err := r.in.ReadSlice('\n')
	for size := 0; errors.Is(err, bufio.ErrBufferFull); line, err = r.in.ReadSlice('\n') {
		size += len(line)
		if size > r.maxLineBytes+len("\r") {
			return nil, ErrTooLong
		}
		pieces = append(pieces, bytes.Clone(line))
	}
	// A line without an ending is complete only at the end of input, not at a read error.
	if err != nil && (!errors.Is(err, io.EOF) || len(line)+len(pieces) == 0) {
		return nil, err
	}
	if pieces == nil {
		line = r.keep(line)
	} else {
		line = bytes.Join(append(pieces, line), nil)
	}

	if err == nil {
		line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	}
	if len(line) > r.maxLineBytes {
		return nil, ErrTooLong
	}
	return line[:len(line):len(line)], nil
}

func (r *Reader) keep(line []byte) []byte {
	if len(line) > slabBytes/8 {
		return bytes.Clone(line)
	}
	if len(line) > cap(r.slab)-len(r.slab) {
		r.slab = make([]byte, 0, slabBytes)
	}
	start := len(r.slab)
	r.slab = append(r.slab, line...)
	return r.slab[start:]
}

// excerpt quotes the start of text for a message.
func excerpt(text []byte) string {
	const maxRunes = 40
	short := fmt.Sprintf("%.*q", maxRunes, text)
	if short != fmt.Sprintf("%.*q", maxRunes+1, text) {
		short += "..."
	}
	return short
}
