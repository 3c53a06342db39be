package fuzz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// FuzzBatch holds the decoder to a naive one, and encodes again what it accepts.
func FuzzBatch(f *testing.F) {
	for codec := range batch.Zstd + 1 {
		f.Add([]byte(encodeBatch(f, codec, 7, sampleRecords()...)), uint8(codec))
	}
	stamped := encodeBatch(f, batch.Uncompressed, math.MaxInt64-5, sampleRecords()...)
	stamped[atFlags] |= flagAppendTime
	f.Add([]byte(stamped), uint8(1))
	f.Add([]byte(forgeBatch(f, batch.Uncompressed, 0, nil)), uint8(0))

	f.Fuzz(func(t *testing.T, data []byte, skip uint8) {
		raw := batch.Batch(data).Check()
		if raw != nil || len(data) < batch.HeaderSize {
			wantKind(t, raw, logerr.ErrCorrupt, logerr.ErrFormat)
		}
		if len(data) < batch.HeaderSize {
			return
		}
		b := signBatch(bytes.Clone(data))
		if raw == nil && !bytes.Equal(b, data) {
			t.Fatal("Check passed a false length or checksum")
		}
		if err := b.Check(); (err == nil) != b.Plausible() {
			t.Fatalf("with a true checksum, Check says %v and Plausible %v", err, b.Plausible())
		} else if err != nil {
			return
		}
		if b.BaseOffset() < 0 || b.NextOffset() <= b.BaseOffset() || b.Count() < 0 {
			t.Fatalf("Check passed %d records from %d to %d", b.Count(), b.BaseOffset(), b.NextOffset())
		}

		var d batch.Decoder
		recs, err := decodeBatch(&d, b, 0)
		if d.More() {
			t.Fatalf("the decoder goes on after %v", err)
		}
		if b.Codec() == batch.Uncompressed && !errors.Is(err, logerr.ErrTooLarge) {
			want, ok := decodeNaively(b)
			if ok != (err == nil) {
				t.Fatalf("the decoder says %v, and the naive one %v", err, ok)
			} else if ok {
				wantSameRecords(t, "against the naive decoder", recs, want)
			}
		}
		from := b.BaseOffset() + min(int64(skip), b.NextOffset()-b.BaseOffset())
		rest, skipErr := decodeBatch(&d, b, from)
		if err != nil {
			wantKind(t, err, logerr.ErrCorrupt, logerr.ErrFormat, logerr.ErrTooLarge)
			return
		}
		noError(t, skipErr)
		wantSameRecords(t, "after Skip", rest, slices.DeleteFunc(slices.Clone(recs), func(r batch.Record) bool { return r.Offset < from }))
		if len(recs) != b.Count() {
			t.Fatalf("got %d records of %d", len(recs), b.Count())
		}
		encodeAgain(t, b.Codec(), recs)
	})
}

func encodeAgain(t *testing.T, codec batch.Codec, recs []batch.Record) {
	in, storable := slices.Clone(recs), len(recs) > 0
	for i, r := range recs {
		recs[i].Offset = int64(i)
		if r.Time.IsZero() {
			in[i].Time = batch.NoTime
		}
		storable = storable && r.Time.Unix() < math.MaxInt64/1000 &&
			!slices.ContainsFunc(r.Headers, func(h batch.Header) bool { return !utf8.ValidString(h.Key) })
	}
	again, err := batch.Encoding{Codec: codec}.Append(nil, 0, sampleMillis, in...)
	if !storable {
		wantKind(t, err, logerr.ErrInvalid)
		return
	}
	noError(t, err)
	noError(t, batch.Batch(again).Check())
	got, err := decodeBatch(new(batch.Decoder), again, 0)
	noError(t, err)
	wantSameRecords(t, "encoded again", got, recs)
}

// decodeNaively reads an uncompressed batch as the format describes it, and
// shares no code with the decoder.
func decodeNaively(b batch.Batch) (recs []batch.Record, ok bool) {
	all, floor := naiveReader{rest: b[batch.HeaderSize:]}, int64(0)
	for range b.Count() {
		body := naiveReader{rest: all.field()}
		body.take(1)
		millis, delta := int64(be.Uint64(b[atBaseTime:]))+body.number(), body.number()
		r := batch.Record{Offset: b.BaseOffset() + delta, Key: body.field(), Value: body.field()}
		if b[atFlags]&flagAppendTime != 0 {
			millis = b.MaxTimestamp()
		}
		if millis >= 0 {
			r.Time = time.UnixMilli(millis)
		}
		headers := body.number()
		for ; headers > 0 && !body.bad; headers-- {
			key := body.field()
			body.bad = body.bad || key == nil
			r.Headers = append(r.Headers, batch.Header{Key: string(key), Value: body.field()})
		}
		if all.bad || body.bad || headers != 0 || len(body.rest) > 0 || delta < floor || delta >= b.NextOffset()-b.BaseOffset() {
			return nil, false
		}
		recs, floor = append(recs, r), delta+1
	}
	return recs, len(all.rest) == 0
}

type naiveReader struct {
	rest []byte
	bad  bool
}

func (r *naiveReader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.rest)) {
		r.bad = true
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *naiveReader) number() int64 {
	v, n := binary.Varint(r.rest)
	r.bad = r.bad || n <= 0
	r.take(int64(n))
	return v
}

func (r *naiveReader) field() []byte {
	if n := r.number(); n != -1 {
		return r.take(n)
	}
	return nil
}
