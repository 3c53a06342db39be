package schedule

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/furrow/furrow/log"
)

// The kinds of record in the schedule's topic, by the first byte of the value. A record
// without a value cancels the entry with its key. See docs/format.md.
const (
	kindCancelled  = 0
	kindDelivered  = 'd'
	kindEntry      = 'e'
	kindBlock      = 'b'
	kindProgress   = 'p'
	kindCheckpoint = 'c'
)

// checkpointKey is not UTF-8, so it is no entry's ID.
var checkpointKey = []byte("\xffcheckpoint")

func kindOf(rec *log.Record) byte {
	if len(rec.Value) == 0 {
		return kindCancelled
	}
	return rec.Value[0]
}

// sizeOf returns no less than what a record takes in a batch.
func sizeOf(rec *log.Record) int64 {
	const framing, headerFraming = 32, 10
	size := framing + len(rec.Key) + len(rec.Value)
	for _, h := range rec.Headers {
		size += headerFraming + len(h.Key) + len(h.Value)
	}
	return int64(size)
}

func appendInts(b []byte, ints ...int64) []byte {
	for _, n := range ints {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func appendString(b []byte, s string) []byte { return append(appendInts(b, int64(len(s))), s...) }

func appendBytes(b, field []byte) []byte {
	if field == nil {
		return appendInts(b, -1)
	}
	return append(appendInts(b, int64(len(field))), field...)
}

// decoder reads a record's value. Past the end it gives zeros, and err reports that.
type decoder struct {
	offset int64
	rest   []byte
	bad    bool
}

func newDecoder(rec *log.Record, kind byte) decoder {
	if kindOf(rec) != kind {
		return decoder{offset: rec.Offset, bad: true}
	}
	return decoder{offset: rec.Offset, rest: rec.Value[1:]}
}

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) fail() { d.rest, d.bad = nil, true }

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) bytes() []byte {
	n := d.int()
	if n < -1 || n > int64(len(d.rest)) {
		d.fail()
	}
	if n == -1 || d.bad {
		return nil
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) err() error {
	if d.bad {
		return errForeign(d.offset)
	}
	return nil
}

func errForeign(offset int64) error {
	return fmt.Errorf("%w: offset %d of %s was not written by this version of package schedule", log.ErrFormat, offset, topicName)
}

// What stands for a record's time when it has none.
const (
	timeUnset = -2
	timeNone  = -1
)

// encode appends the item's value to buf, and returns the record that holds it.
func (it *item) encode(buf []byte) (log.Record, []byte) {
	millis := it.record.Time.UnixMilli()
	if it.record.Time.IsZero() {
		millis = timeUnset
	} else if it.record.Time.Equal(log.NoTime) {
		millis = timeNone
	}
	start := len(buf)
	buf = append(buf, it.id...)
	split := len(buf)
	buf = appendInts(append(buf, kindEntry), it.at, it.origin, it.at-it.due, int64(it.failures), int64(it.missed), millis)
	buf = appendString(appendString(buf, it.topic), it.cron)
	buf = appendBytes(appendBytes(buf, it.record.Key), it.record.Value)
	for _, h := range it.record.Headers {
		buf = appendBytes(appendString(buf, h.Key), h.Value)
	}
	rec := log.Record{Value: buf[split:]}
	if it.id != "" {
		rec.Key = buf[start:split]
	}
	return rec, buf
}

// entryRef reads the start of an entry.
func (d *decoder) entryRef(rec *log.Record) ref {
	r := ref{at: d.int(), origin: d.int(), offset: rec.Offset, size: sizeOf(rec)}
	if r.origin == noOrigin {
		r.origin = rec.Offset
	}
	return r
}

// decodeItem returns an item that shares the memory of rec's value.
func decodeItem(rec *log.Record) (item, error) {
	d := newDecoder(rec, kindEntry)
	it := item{ref: d.entryRef(rec), id: string(rec.Key)}
	it.due, it.failures, it.missed = it.at-d.int(), int(d.int()), MissedPolicy(d.int())
	millis := d.int()
	if millis == timeNone {
		it.record.Time = log.NoTime
	} else if millis != timeUnset {
		it.record.Time = time.UnixMilli(millis)
	}
	it.topic, it.cron = string(d.bytes()), string(d.bytes())
	it.record.Key, it.record.Value = d.bytes(), d.bytes()
	for d.more() {
		it.record.Headers = append(it.record.Headers, log.Header{Key: string(d.bytes()), Value: d.bytes()})
	}
	return it, d.err()
}

func encodeBlock(refs []ref) log.Record {
	b, last := []byte{kindBlock}, ref{}
	for _, r := range refs {
		b, last = appendInts(b, r.at-last.at, r.offset-last.offset, r.offset-r.origin, r.size), r
	}
	return log.Record{Value: b}
}

func decodeBlock(rec *log.Record) ([]ref, error) {
	d, refs, r := newDecoder(rec, kindBlock), make([]ref, 0, blockRefs), ref{}
	for d.more() {
		r.at += d.int()
		r.offset += d.int()
		r.origin, r.size = r.offset-d.int(), d.int()
		refs = append(refs, r)
	}
	return refs, d.err()
}

// progress is what one transaction has finished with.
type progress struct {
	low  int64   // all entries below this offset
	runs []run   // those before each run's next; only from, next and pendingBytes are stored
	tail []int64 // and those at these offsets
}

func (p progress) encode() log.Record {
	b := appendInts([]byte{kindProgress}, p.low, int64(len(p.runs)))
	for _, r := range p.runs {
		b = appendInts(b, r.from, r.next, r.pendingBytes)
	}
	last := int64(0)
	for _, offset := range p.tail {
		b, last = appendInts(b, offset-last), offset
	}
	return log.Record{Value: b}
}

func decodeProgress(rec *log.Record) (progress, error) {
	d := newDecoder(rec, kindProgress)
	p := progress{low: d.int()}
	for n := d.int(); n > 0 && !d.bad; n-- {
		p.runs = append(p.runs, run{from: d.int(), next: d.int(), pendingBytes: d.int()})
	}
	for offset := int64(0); d.more(); {
		offset += d.int()
		p.tail = append(p.tail, offset)
	}
	return p, d.err()
}

// checkpoint lists the runs. The tail begins where the last one ends, and that one's
// blocks come right before the checkpoint.
type checkpoint struct {
	low  int64
	runs []run
}

func (c checkpoint) encode() log.Record {
	b := appendInts([]byte{kindCheckpoint}, c.low)
	for _, r := range c.runs {
		b = appendInts(b, r.from, r.to-r.from, r.logBytes, r.firstBlock, r.count, r.next, r.pendingBytes)
	}
	return log.Record{Key: checkpointKey, Value: b}
}

func decodeCheckpoint(rec *log.Record) (checkpoint, error) {
	d := newDecoder(rec, kindCheckpoint)
	c := checkpoint{low: d.int()}
	for d.more() {
		r := run{from: d.int()}
		r.to, r.logBytes, r.firstBlock, r.count, r.next, r.pendingBytes = r.from+d.int(), d.int(), d.int(), d.int(), d.int(), d.int()
		if r.to <= r.from || r.next < 0 || r.next > r.count {
			d.fail()
		}
		c.runs = append(c.runs, r)
	}
	if len(c.runs) == 0 {
		return c, errForeign(rec.Offset)
	}
	last := &c.runs[len(c.runs)-1]
	last.firstBlock = rec.Offset - (last.count+blockRefs-1)/blockRefs
	return c, d.err()
}
