package consumer

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// The headers that stand for what a dead letter cannot hold as it was. The manual's
// page on the format describes them.
const (
	headerTime      = "furrow.time"
	headerPacked    = "furrow.headers"
	headerOmitted   = "furrow.omitted"
	headerKeyPrefix = "furrow.base64."
)

const (
	maxErrorBytes = 1 << 10
	maxHeaders    = 1 << 16 // the format's, for one record

	// notesBytes is room enough for all that a dead letter gains.
	notesBytes = 2 << 10
)

// deadLetter makes a record that can be stored, in a batch of maxBytes, out of any
// that a source delivers. The room goes to the key and value first, then to the
// record's own headers, and then to the notes on its origin.
func deadLetter(rec log.Record, notes []log.Header, maxBytes int64) log.Record {
	l := draft{Record: log.Record{Time: rec.Time, Key: rec.Key, Value: rec.Value}, maxBytes: maxBytes}
	if rec.Time.IsZero() {
		l.Time = log.NoTime
	} else if !storableTime(rec.Time) {
		l.Time = log.NoTime
		notes = slices.Insert(notes, 0, header(headerTime, rec.Time.UTC().Format(time.RFC3339Nano)))
	}
	if batchBytes(l.Record) > maxBytes {
		l.Value = nil
		omitted := "value"
		if batchBytes(l.Record)+notesBytes > maxBytes {
			l.Key, omitted = nil, "key,value"
		}
		l.addIfRoom(header(headerOmitted, omitted))
	}
	own := storableHeaders(withoutNotes(rec.Headers), maxHeaders-len(l.Headers)-len(notes))
	if added := l.addIfRoom(own...); !added {
		notes = slices.Insert(notes, 0, header(headerOmitted, "headers"))
	}
	// No note passes another, so a letter that names its topic owns up to all that it lacks.
	for _, note := range notes {
		if added := l.addIfRoom(note); !added {
			break
		}
	}
	return l.Record
}

// draft is a dead letter that is being given its headers.
type draft struct {
	log.Record
	maxBytes int64
}

// addIfRoom adds all of the headers or none, and reports whether it did.
func (d *draft) addIfRoom(headers ...log.Header) bool {
	grown := d.Record
	grown.Headers = append(grown.Headers, headers...)
	if batchBytes(grown) > d.maxBytes {
		return false
	}
	d.Record = grown
	return true
}

func header(key, value string) log.Header { return log.Header{Key: key, Value: []byte(value)} }

// withoutNotes returns a copy of a record's headers, less those about its failures.
func withoutNotes(headers []log.Header) []log.Header {
	notes := []string{HeaderGroup, HeaderFailed, HeaderTopic, HeaderPartition, HeaderOffset, HeaderAttempts, HeaderError, HeaderRedriven}
	return slices.DeleteFunc(slices.Clone(headers), func(h log.Header) bool { return slices.Contains(notes, h.Key) })
}

// notesOn describes a failure. The group is empty if it is unknown.
func notesOn(failure *HandlerError, group string, at time.Time) []log.Header {
	notes := []log.Header{
		header(HeaderTopic, failure.Topic),
		header(HeaderPartition, strconv.Itoa(failure.Partition)),
		header(HeaderOffset, strconv.FormatInt(failure.Offset, 10)),
		header(HeaderAttempts, strconv.Itoa(failure.Attempt)),
		header(HeaderError, shorten(fmt.Sprint(failure.Err))), // fmt survives an Error method that panics
		header(HeaderFailed, at.UTC().Format(time.RFC3339Nano)),
	}
	if group != "" {
		notes = append(notes, header(HeaderGroup, group))
	}
	return notes
}

// shorten limits text to maxErrorBytes without splitting a character. It need not be UTF-8.
func shorten(text string) string {
	end := 0
	for end < len(text) {
		_, size := utf8.DecodeRuneInString(text[end:])
		if end+size > maxErrorBytes {
			break
		}
		end += size
	}
	return text[:end]
}

func storableTime(t time.Time) bool {
	_, err := batch.Encoding{}.Append(nil, 0, 0, log.Record{Time: t})
	return err == nil
}

// storableHeaders returns at most limit headers, with keys in UTF-8, from which all
// of the given ones can be had again.
func storableHeaders(headers []log.Header, limit int) []log.Header {
	if len(headers) > limit {
		headers = append(slices.Clip(headers[:limit-1]), pack(headers[limit-1:]))
	} else {
		headers = slices.Clone(headers)
	}
	for i, h := range headers {
		if !utf8.ValidString(h.Key) {
			headers[i].Key = headerKeyPrefix + base64.StdEncoding.EncodeToString([]byte(h.Key))
		}
	}
	return headers
}

// pack makes one header of many, which it encodes as a record does.
func pack(headers []log.Header) log.Header {
	packed := binary.AppendVarint(nil, int64(len(headers)))
	for _, h := range headers {
		packed = append(binary.AppendVarint(packed, int64(len(h.Key))), h.Key...)
		length := int64(len(h.Value))
		if h.Value == nil {
			length = -1
		}
		packed = append(binary.AppendVarint(packed, length), h.Value...)
	}
	return log.Header{Key: headerPacked, Value: packed}
}

// batchBytes returns the size of a batch that holds only rec, before compression.
func batchBytes(rec log.Record) int64 {
	const fixed = 3 // the attributes, and the distances of time and offset
	size := fixed + fieldBytes(len(rec.Key)) + fieldBytes(len(rec.Value)) + varintBytes(int64(len(rec.Headers)))
	for _, h := range rec.Headers {
		size += fieldBytes(len(h.Key)) + fieldBytes(len(h.Value))
	}
	return batch.HeaderSize + varintBytes(size) + size
}

func fieldBytes(length int) int64 { return varintBytes(int64(length)) + int64(length) }

func varintBytes(n int64) int64 {
	var buffer [binary.MaxVarintLen64]byte
	return int64(binary.PutVarint(buffer[:], n))
}
