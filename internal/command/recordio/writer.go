package recordio

import (
	"encoding/base64"
	"io"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/furrow/furrow/segment/batch"
)

const writeBufferBytes = 64 << 10

// WriterOptions configures a [Writer]. The zero value writes raw values.
type WriterOptions struct {
	Format Format
	// KeySeparator, in the Lines format, puts the key and this before each value.
	KeySeparator string
	// Escape, in the Lines format, spells out control characters and bytes that
	// are not UTF-8, so that a record cannot command a terminal. JSON always does.
	Escape bool
}

// Writer prints records, one to a line. It buffers, and hands its destination
// whole records only.
type Writer struct {
	dst  io.Writer
	opts WriterOptions
	buf  []byte
	err  error
}

// NewWriter returns a Writer to dst. Call [Writer.Flush] after the last record.
func NewWriter(dst io.Writer, opts WriterOptions) *Writer {
	return &Writer{dst: dst, opts: opts}
}

// Write prints a record of the given partition, and keeps no reference to it.
// Once the destination has failed, every call returns that error.
func (w *Writer) Write(partition int, rec *batch.Record) error {
	if w.err != nil {
		return w.err
	}
	if w.opts.Format == JSON {
		w.buf = appendJSON(w.buf, partition, rec)
	} else {
		if w.opts.KeySeparator != "" {
			w.buf = append(w.appendText(w.buf, rec.Key), w.opts.KeySeparator...)
		}
		w.buf = w.appendText(w.buf, rec.Value)
	}
	w.buf = append(w.buf, '\n')
	if len(w.buf) >= writeBufferBytes {
		return w.Flush()
	}
	return nil
}

// Flush writes what is buffered.
func (w *Writer) Flush() error {
	if w.err == nil && len(w.buf) > 0 {
		_, w.err = w.dst.Write(w.buf)
		w.buf = w.buf[:0]
	}
	return w.err
}

func (w *Writer) appendText(dst, text []byte) []byte {
	if w.opts.Escape {
		return AppendEscaped(dst, text)
	}
	return append(dst, text...)
}

// AppendEscaped appends text to dst with control characters (C0, DEL and C1)
// and bytes that are not UTF-8 spelled as in Go: \n, \x1b, \u009b, \xff.
// Backslashes stay single, so the result is for people and cannot be reversed.
func AppendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = appendHex(dst, `\x`, text[0])
		case !unicode.IsControl(r):
			dst = append(dst, text[:size]...)
		case r < utf8.RuneSelf:
			dst = appendControl(dst, `\x`, text[0])
		default:
			dst = appendHex(dst, `\u00`, text[1]) // U+0080 to U+009F are C2 80 to C2 9F
		}
		text = text[size:]
	}
	return dst
}

func appendJSON(dst []byte, partition int, rec *batch.Record) []byte {
	timestamp := int64(noTimestamp)
	if !rec.Time.IsZero() && !rec.Time.Equal(batch.NoTime) {
		timestamp = rec.Time.UnixMilli()
	}
	dst = strconv.AppendInt(append(dst, `{"partition":`...), int64(partition), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), rec.Offset, 10)
	dst = strconv.AppendInt(append(dst, `,"timestamp":`...), timestamp, 10)
	dst = appendPayload(append(dst, `,"key`...), rec.Key)
	dst = appendPayload(append(dst, `,"value`...), rec.Value)
	dst = append(dst, `,"headers":[`...)
	for i, h := range rec.Headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendPayload(append(dst, `{"key`...), []byte(h.Key))
		dst = appendPayload(append(dst, `,"value`...), h.Value)
		dst = append(dst, '}')
	}
	return append(dst, "]}"...)
}

// appendPayload finishes the field name that dst ends in, since the name
// depends on the payload, and then appends the payload.
func appendPayload(dst, payload []byte) []byte {
	switch {
	case payload == nil:
		return append(dst, `":null`...)
	case utf8.Valid(payload):
		dst = appendJSONText(append(dst, `":"`...), payload)
	default:
		dst = base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), payload)
	}
	return append(dst, '"')
}

// appendJSONText escapes valid UTF-8. It goes beyond what JSON demands, to DEL
// and C1, so that the same output is safe on a terminal.
func appendJSONText(dst, text []byte) []byte {
	start := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		isC1 := c == 0xc2 && text[i+1] < 0xa0
		if c >= ' ' && c != '"' && c != '\\' && c != 0x7f && !isC1 {
			continue
		}
		dst = append(dst, text[start:i]...)
		if isC1 {
			i++
		}
		if c == '"' || c == '\\' {
			dst = append(dst, '\\', c)
		} else {
			dst = appendControl(dst, `\u00`, text[i])
		}
		start = i + 1
	}
	return append(dst, text[start:]...)
}

func appendControl(dst []byte, hexPrefix string, c byte) []byte {
	switch c {
	case '\t':
		return append(dst, `\t`...)
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	}
	return appendHex(dst, hexPrefix, c)
}

func appendHex(dst []byte, prefix string, c byte) []byte {
	const digits = "0123456789abcdef"
	return append(append(dst, prefix...), digits[c>>4], digits[c&0xf])
}
