package dump

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/segment/batch"
)

// entry is an item of a listing. Its fields are its JSON.
type entry interface {
	// text returns its lines, and the heading that goes above a run of its kind.
	// Columns have fixed widths, since a listing is too long to hold back.
	text() (heading string, lines []string)
}

type head struct {
	Type string `json:"type"`
}

type fileEntry struct {
	head
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
}

func (e fileEntry) text() (string, []string) {
	return "", []string{fmt.Sprintf("%s (%d bytes)", e.File, e.Bytes)}
}

type batchEntry struct {
	head
	Position      int64    `json:"position"`
	Bytes         int64    `json:"bytes"`
	First         int64    `json:"first"`
	Next          int64    `json:"next"`
	Count         int      `json:"count"`
	Compression   string   `json:"compression"`
	MaxTimestamp  int64    `json:"max_timestamp"`
	AppendTime    bool     `json:"append_time"`
	Epoch         int32    `json:"epoch"`
	CRC           uint32   `json:"crc"`
	Producer      int64    `json:"producer"`
	ProducerEpoch int16    `json:"producer_epoch"`
	Sequence      int32    `json:"sequence"`
	Transactional bool     `json:"transactional"`
	Control       bool     `json:"control"`
	Marker        string   `json:"marker,omitzero"`
	DeleteHorizon *int64   `json:"delete_horizon,omitzero"`
	Records       []record `json:"records,omitzero"`
}

func (e batchEntry) text() (string, []string) {
	const columns = "%10v  %9v  %11v  %11v  %7v  %-6v  %-24v  %5v  %-8v  %v"
	var notes []string
	add := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	add(e.Marker != "", "%s marker", e.Marker)
	add(e.Marker == "" && e.Control, "control")
	add(e.Transactional && !e.Control, "transactional")
	add(e.Producer >= 0, "producer %d, epoch %d", e.Producer, e.ProducerEpoch)
	add(e.Sequence >= 0, "sequence %d", e.Sequence)
	add(e.AppendTime, "append time")
	if e.DeleteHorizon != nil {
		notes = append(notes, "delete horizon "+stamp(*e.DeleteHorizon))
	}
	lines := []string{fmt.Sprintf(columns, e.Position, e.Bytes, e.First, e.Next-1, e.Count, e.Compression,
		stamp(e.MaxTimestamp), e.Epoch, fmt.Sprintf("%08x", e.CRC), strings.Join(notes, ", "))}
	for _, rec := range e.Records {
		lines = append(lines, rec.line())
	}
	return fmt.Sprintf(columns, "POSITION", "BYTES", "FIRST", "LAST", "RECORDS", "CODEC", "LATEST TIME", "EPOCH", "CRC", "NOTES"), lines
}

type record struct {
	batch.Record
	partition int
}

// MarshalJSON spells the record as consume does.
func (r record) MarshalJSON() ([]byte, error) {
	var line bytes.Buffer
	w := recordio.NewWriter(&line, recordio.WriterOptions{Format: recordio.JSON})
	err := errors.Join(w.Write(r.partition, &r.Record), w.Flush())
	return line.Bytes(), err
}

// line has the offset under its batch's first.
func (r record) line() string {
	when := int64(-1)
	if !r.Time.IsZero() {
		when = r.Time.UnixMilli()
	}
	line := fmt.Sprintf("%34d  %s  key %s, value %s", r.Offset, stamp(when), quoted(r.Key), quoted(r.Value))
	for _, h := range r.Headers {
		line += fmt.Sprintf(", header %q %s", h.Key, quoted(h.Value))
	}
	return line
}

func quoted(data []byte) string {
	if data == nil {
		return "null"
	}
	return strconv.Quote(string(data))
}

func stamp(millis int64) string {
	if millis < 0 {
		return "none"
	}
	return time.UnixMilli(millis).UTC().Format("2006-01-02T15:04:05.000Z")
}

type offsetEntry struct {
	head
	Offset   int64 `json:"offset"`
	Position int64 `json:"position"`
}

func (e offsetEntry) text() (string, []string) {
	const columns = "%19v  %10v"
	return fmt.Sprintf(columns, "OFFSET", "POSITION"), []string{fmt.Sprintf(columns, e.Offset, e.Position)}
}

type timeEntry struct {
	head
	Timestamp int64 `json:"timestamp"`
	Offset    int64 `json:"offset"`
}

func (e timeEntry) text() (string, []string) {
	const columns = "%19v  %v"
	return fmt.Sprintf(columns, "OFFSET", "LATEST TIME"), []string{fmt.Sprintf(columns, e.Offset, stamp(e.Timestamp))}
}

type abortEntry struct {
	head
	Producer int64 `json:"producer"`
	First    int64 `json:"first"`
	Marker   int64 `json:"marker_offset"`
	Stable   int64 `json:"stable"`
}

func (e abortEntry) text() (string, []string) {
	const columns = "%19v  %11v  %11v  %11v"
	return fmt.Sprintf(columns, "PRODUCER", "FIRST", "MARKER", "STABLE"), []string{fmt.Sprintf(columns, e.Producer, e.First, e.Marker, e.Stable)}
}

type gap struct {
	head
	First int64 `json:"first"`
	Next  int64 `json:"next"`
}

func (e gap) text() (string, []string) {
	return "", []string{fmt.Sprintf("gap: no batch for offsets %d to %d", e.First, e.Next-1)}
}

// note is about bytes that are neither data nor damage.
type note struct {
	head
	File     string `json:"file"`
	Position int64  `json:"position"`
	Length   int64  `json:"length"`
	Reason   string `json:"reason"`
}

func (e note) text() (string, []string) {
	if e.Length == 0 {
		return "", []string{e.File + ": " + e.Reason}
	}
	return "", []string{fmt.Sprintf("%s: %d bytes at byte %d: %s", e.Type, e.Length, e.Position, e.Reason)}
}

type damage struct {
	head
	File     string `json:"file"`
	Position int64  `json:"position"`
	Length   int64  `json:"length"`
	First    int64  `json:"first"`
	Next     int64  `json:"next"`
	Reason   string `json:"reason"`
}

func (e damage) text() (string, []string) {
	line := "DAMAGE: " + e.File
	if e.Length > 0 {
		line = fmt.Sprintf("DAMAGE: %d bytes at byte %d of %s", e.Length, e.Position, e.File)
	}
	if e.Next > e.First {
		line += fmt.Sprintf(", offsets %d to %d", e.First, e.Next-1)
	}
	return "", []string{line + ": " + e.Reason}
}
