package cli

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

const (
	// Large enough to make a sync cheap, and within a Kafka broker's default message limit.
	maxBatchBytes = 1 << 20

	// The most that lengths, deltas and attributes add to an encoded record and header.
	recordOverheadBytes = 36
	headerOverheadBytes = 10
)

// origin is the line that a record came from.
type origin struct {
	input string
	line  int64
}

// inputError says why produce stopped, at the first line that it did not store.
type inputError struct {
	origin
	err error
}

func (e *inputError) Error() string { return fmt.Sprintf("%s, line %d: %v", e.input, e.line, e.err) }
func (e *inputError) Unwrap() error { return e.err }

// appender gathers records into appends. A record too big to share one goes
// alone, so a size error from the log always belongs to one line.
type appender struct {
	topic       *log.Topic
	partition   *log.Partition // takes every record, or is nil to route by key
	needsKey    bool
	cannotRoute bool // only some partitions are here, and their count is unknown
	batchBytes  int

	pending      []log.Record
	origins      []origin // of pending
	pendingBytes int

	stored atomic.Int64 // read by the progress line
	beyond int64        // of stored, those that came after the line in err
	err    error        // the failed append; nothing is appended after it
}

func newAppender(topic *log.Topic, partition *log.Partition) *appender {
	cfg := topic.Config()
	return &appender{
		topic:       topic,
		partition:   partition,
		needsKey:    cfg.Compact,
		cannotRoute: cfg.Partitions == 0 && partition == nil,
		batchBytes:  batchBytes(cfg),
	}
}

// batchBytes returns how many bytes of records may share an append. An append
// is never split, so one larger than a segment would stretch the segment.
func batchBytes(cfg log.Config) int {
	cfg = cfg.WithDefaults()
	limit := min(maxBatchBytes, int64(cfg.MaxAppendBytes), cfg.SegmentBytes)
	if cfg.Compression != log.Uncompressed {
		limit -= limit/128 + 64 // a codec adds framing to what it cannot shrink
	}
	return int(limit) - batch.HeaderSize
}

func encodedSizeBound(rec *log.Record) int {
	size := recordOverheadBytes + len(rec.Key) + len(rec.Value)
	for _, h := range rec.Headers {
		size += headerOverheadBytes + len(h.Key) + len(h.Value)
	}
	return size
}

func (a *appender) add(rec log.Record, from origin) error {
	// The log would refuse the whole append, good lines included.
	if a.needsKey && rec.Key == nil {
		return &inputError{from, errors.New("the topic is compacted, so a record needs a key (--key-separator, or key in JSON)")}
	}
	if a.cannotRoute && rec.Key != nil {
		return &inputError{from, errors.New("cannot route by key: only some of the topic's partitions are here; give their full count with --partitions")}
	}
	size := encodedSizeBound(&rec)
	if a.pendingBytes+size > a.batchBytes {
		if err := a.flush(); err != nil {
			return err
		}
	}
	a.pending, a.origins = append(a.pending, rec), append(a.origins, from)
	a.pendingBytes += size
	return nil
}

func (a *appender) flush() error {
	if a.err != nil || len(a.pending) == 0 {
		return a.err
	}
	var positions []log.Position
	var err error
	if a.partition != nil {
		_, err = a.partition.Append(a.pending...)
	} else {
		positions, err = a.topic.Append(a.pending...)
	}
	if err != nil {
		a.noteFailure(positions, err)
		return a.err
	}
	a.stored.Add(int64(len(a.pending)))
	clear(a.pending)
	a.pending, a.origins, a.pendingBytes = a.pending[:0], a.origins[:0], 0
	return nil
}

// noteFailure counts what a failed append did store: it is atomic per partition only.
func (a *appender) noteFailure(positions []log.Position, err error) {
	for i, from := range a.origins {
		switch stored := i < len(positions) && positions[i].Offset >= 0; {
		case stored && a.err != nil:
			a.beyond++
			a.stored.Add(1)
		case stored:
			a.stored.Add(1)
		case a.err == nil:
			a.err = &inputError{from, err}
		}
	}
	if a.err == nil {
		a.err = err
	}
}
