package batch

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/furrow/furrow/log/logerr"
)

const errMalformed = damage("a record is malformed")

// Decoder reads the records of one batch after another, one at a time, so that
// its memory does not depend on the count that a batch claims. Keys and values
// point into the batch, or into its decompressed copy.
//
// The zero Decoder is ready for [Decoder.Reset]. It is not safe for concurrent
// use.
type Decoder struct {
	rest     []byte // the records not yet read
	left     int    // how many those are
	base     int64
	next     int64 // the batch's next offset
	floor    int64 // the lowest offset that the next record may have
	baseTime int64
	timeMask int64 // 0 when the records' own time deltas do not count

	// Neighbours mostly share a millisecond, and converting one costs as
	// much as decoding the rest of the record.
	lastMillis int64 // plus one, so that the zero Decoder has the time of -1
	lastTime   time.Time

	inflated []byte   // holds decompressed records, handed out up to its length
	headers  []Header // likewise for headers
	keys     map[string]string
	recycled bool
}

// Recycle lets the decoder overwrite the memory of all the records that it has
// returned, and so work without allocating. Call it only between batches.
// Without it those records stay valid as long as their batch does.
func (d *Decoder) Recycle() {
	d.recycled = true
	d.inflated = d.inflated[:0]
	d.headers = d.headers[:0]
}

// Reset starts on b, which must have passed [Batch.Check], and decompresses
// it if need be. The error matches ErrCorrupt, ErrFormat for an unknown codec,
// or ErrTooLarge when b holds more than [MaxSize] bytes.
func (d *Decoder) Reset(b Batch) error { return d.reset(b, nil) }

// ResetWithin is [Decoder.Reset] for a batch that is not trusted. It decompresses into room, and
// gives up with ErrTooLarge as soon as that is too small. Forms of LZ4 and snappy that Kafka's
// Java client cannot read, such as linked blocks and S2's extensions, get ErrCorrupt. Damaged zstd
// gets ErrTooLarge if less than 128 KiB of room is left.
func (d *Decoder) ResetWithin(b Batch, room []byte) error {
	if room == nil {
		room = []byte{}
	}
	return d.reset(b, room[:min(len(room), MaxSize-HeaderSize)])
}

// reset finds its own room if that is nil.
func (d *Decoder) reset(b Batch, room []byte) error {
	d.rest, d.left = b[HeaderSize:], b.Count()
	d.base, d.next = b.BaseOffset(), b.NextOffset()
	d.floor = d.base
	d.baseTime, d.timeMask = int64(be.Uint64(b[atBaseTimestamp:])), -1
	if b.flags()&(flagAppendTime|codecMask) == 0 && d.left > 0 {
		return nil
	}
	if err := d.resetUnusual(b, room); err != nil {
		d.left = 0
		return err
	}
	return nil
}

func (d *Decoder) resetUnusual(b Batch, room []byte) error {
	if b.flags()&flagAppendTime != 0 {
		d.baseTime, d.timeMask = b.MaxTimestamp(), 0
	}
	codec := b.Codec()
	if !codec.known() {
		return fmt.Errorf("%w: the batch is compressed with %v", logerr.ErrFormat, codec)
	}
	if codec != Uncompressed && len(d.rest) > 0 {
		if err := d.inflate(codec, room); err != nil {
			return err
		}
	}
	if d.left == 0 && len(d.rest) > 0 {
		return errMalformed
	}
	return nil
}

// More reports whether the batch has a record left.
func (d *Decoder) More() bool { return d.left > 0 }

// Len returns how many bytes, decompressed, the records that are left take.
func (d *Decoder) Len() int { return len(d.rest) }

// Read decodes the next records into recs, and returns how many. It stops at the
// end of the batch, and after a record with many headers, so that one call's
// memory is bounded by len(recs). The error matches ErrCorrupt or ErrTooLarge,
// and ends the batch.
func (d *Decoder) Read(recs []Record) (n int, err error) {
	for headers := 0; n < len(recs) && d.left > 0 && headers < 4*len(recs); {
		n += d.readPlain(recs[n:min(len(recs), n+d.left)])
		if n == len(recs) || d.left == 0 {
			break
		}
		if err := d.readAny(&recs[n]); err != nil {
			return n, err
		}
		n, headers = n+1, headers+len(recs[n].Headers)
	}
	return n, nil
}

// readPlain decodes records for as long as they have the common shape: the next
// offset, short varints and no headers. It leaves all else, errors included, to
// readAny.
func (d *Decoder) readPlain(recs []Record) int {
	rest, offset, n := d.rest, d.floor, 0
	for ; n < len(recs) && offset < d.next; n, offset = n+1, offset+1 {
		size, at := shortVarint(rest, 0)
		end := at + int(size)
		if size < 1 || end > len(rest) || (end == len(rest)) != (n == d.left-1) || rest[end-1] != 0 {
			break
		}
		body := rest[:end]
		timeDelta, at := shortVarint(body, at+1)
		delta, at := shortVarint(body, at)
		keyLen, at := shortVarint(body, at)
		if at < 0 || keyLen < -1 || delta != offset-d.base {
			break
		}
		key := at
		valueLen, at := shortVarint(body, at+max(int(keyLen), 0))
		if at < 0 || valueLen < 0 || at+int(valueLen) != end-1 {
			break
		}
		r := &recs[n]
		r.Key = nil
		if keyLen >= 0 {
			r.Key = body[key : key+int(keyLen) : key+int(keyLen)]
		}
		r.Offset, r.Value, r.Headers = offset, body[at:end-1:end-1], nil
		if ts := d.baseTime + timeDelta&d.timeMask; ts != d.lastMillis-1 {
			d.convert(ts)
		}
		r.Time, rest = d.lastTime, rest[end:]
	}
	d.rest, d.floor, d.left = rest, offset, d.left-n
	return n
}

// convert makes lastTime the time of a stored timestamp.
func (d *Decoder) convert(timestamp int64) {
	d.lastMillis, d.lastTime = timestamp+1, (time.Time{})
	if timestamp >= 0 {
		d.lastTime = time.UnixMilli(timestamp)
	}
}

func (d *Decoder) readAny(r *Record) error {
	body, at, timeDelta, offset := d.peek()
	if at < 0 {
		return d.fail(errMalformed)
	}
	if ts := d.baseTime + timeDelta&d.timeMask; ts != d.lastMillis-1 {
		d.convert(ts)
	}
	r.Offset, r.Time = offset, d.lastTime
	r.Key, at = field(body, at)
	r.Value, at = field(body, at)
	if at == len(body)-1 && body[at] == 0 {
		r.Headers = nil
	} else if err := d.readHeaders(r, body, at); err != nil {
		return d.fail(err)
	}
	return d.advance(len(body), offset)
}

// Next is [Decoder.Read] for one record. Call it only while [Decoder.More] holds.
func (d *Decoder) Next(r *Record) error { return d.readAny(r) }

// Skip passes over the records below offset, more cheaply than decoding them.
// It fails as [Decoder.Next] does.
func (d *Decoder) Skip(offset int64) error {
	if int64(d.left) == d.next-d.floor {
		// No offset is absent, so the records need only be counted.
		for ; d.left > 1 && d.floor < offset; d.left, d.floor = d.left-1, d.floor+1 {
			size, at := shortVarint(d.rest, 0)
			if size < 1 || size > int64(len(d.rest)-at) {
				break
			}
			d.rest = d.rest[at+int(size):]
		}
	}
	for d.left > 0 && d.floor < offset {
		body, at, _, found := d.peek()
		if at < 0 {
			return d.fail(errMalformed)
		}
		if found >= offset {
			return nil
		}
		if err := d.advance(len(body), found); err != nil {
			return err
		}
	}
	return nil
}

// peek parses the start of the next record. It returns the whole record and
// the position of its key, which is negative if the record is malformed.
func (d *Decoder) peek() (body []byte, at int, timeDelta, offset int64) {
	body = d.rest
	size, at := shortVarint(body, 0)
	if at < 0 {
		size, at = longVarint(body, 0)
	}
	if at < 0 || size < 1 || size > int64(len(body)-at) {
		return nil, -1, 0, 0
	}
	body = body[:at+int(size)]
	from := at + 1 // past the attributes
	timeDelta, at = shortVarint(body, from)
	if at < 0 {
		timeDelta, at = longVarint(body, from)
	}
	from = at
	delta, at := shortVarint(body, from)
	if at < 0 {
		delta, at = longVarint(body, from)
	}
	if delta < d.floor-d.base || delta >= d.next-d.base {
		return nil, -1, 0, 0
	}
	return body, at, timeDelta, d.base + delta
}

func (d *Decoder) advance(size int, offset int64) error {
	d.rest, d.floor = d.rest[size:], offset+1
	d.left--
	if d.left == 0 && len(d.rest) > 0 {
		return damage("bytes follow the batch's last record")
	}
	return nil
}

func (d *Decoder) fail(err error) error {
	d.left = 0
	return err
}

func (d *Decoder) readHeaders(r *Record, body []byte, at int) error {
	count, at := longVarint(body, at)
	if at < 0 || count < 0 || count > int64(len(body)-at)/2 {
		return errMalformed
	}
	if count > maxHeaders {
		return fmt.Errorf("%w: a record has %d headers, over the limit of %d", logerr.ErrTooLarge, count, maxHeaders)
	}
	n := int(count)
	if cap(d.headers)-len(d.headers) < n {
		d.headers = make([]Header, 0, d.arenaSize(n, cap(d.headers), 256))
	}
	headers := d.headers[len(d.headers):][:n]
	d.headers = d.headers[:len(d.headers)+n]
	for i := range headers {
		var key []byte
		key, at = field(body, at)
		if key == nil {
			return errMalformed
		}
		headers[i].Key = d.intern(key)
		headers[i].Value, at = field(body, at)
	}
	if at != len(body) {
		return errMalformed
	}
	r.Headers = slices.Clip(headers)
	return nil
}

// arenaSize returns how large a full arena's successor should be. Recycled
// arenas double until one is enough. Others stay small, since one record that
// the caller keeps holds on to all of its arena.
func (d *Decoder) arenaSize(need, had, small int) int {
	if d.recycled {
		small *= 64
	}
	return max(need, min(2*had, small))
}

// intern returns key as a string. A log has few distinct header keys, so
// remembering them saves an allocation a header without lending out a string
// whose bytes could change.
func (d *Decoder) intern(key []byte) string {
	const maxKeys, maxKeyBytes = 256, 128
	if s, ok := d.keys[string(key)]; ok {
		return s
	}
	s := string(key)
	if len(d.keys) < maxKeys && len(s) <= maxKeyBytes {
		if d.keys == nil {
			d.keys = make(map[string]string)
		}
		d.keys[s] = s
	}
	return s
}

// The parsers below take a position and return the next one. A negative
// position means failure, and passes through any later call.

// shortVarint parses a varint of one or two bytes that is not the last byte of
// b. It is small enough to inline; longVarint takes the other cases.
func shortVarint(b []byte, at int) (int64, int) {
	if at < 0 || at+1 >= len(b) {
		return 0, -1
	}
	u := int64(b[at])
	if u >= 0x80 {
		at++
		u = u&0x7f | int64(b[at])<<7
		if u >= 1<<14 {
			return 0, -1
		}
	}
	return u>>1 ^ -(u & 1), at + 1
}

func longVarint(b []byte, at int) (int64, int) {
	if at < 0 || at > len(b) {
		return 0, -1
	}
	v, n := binary.Varint(b[at:])
	if n <= 0 {
		return 0, -1
	}
	return v, at + n
}

// field parses a length and its bytes. Their capacity is clipped, so that a
// caller's append cannot reach the next record.
func field(b []byte, from int) ([]byte, int) {
	n, at := shortVarint(b, from)
	if at < 0 {
		n, at = longVarint(b, from)
	}
	if n == -1 {
		return nil, at
	}
	if at < 0 || uint64(n) > uint64(len(b)-at) {
		return nil, -1
	}
	end := at + int(n)
	return b[at:end:end], end
}
