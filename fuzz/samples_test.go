package fuzz

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/segment/batch"
)

// Where a batch keeps the fields that the tests forge.
const (
	atLength    = 8
	lengthEnd   = 12
	atCRC       = 17
	atCovered   = 21
	atFlags     = 22
	atLastDelta = 23
	atBaseTime  = 27
	atCount     = 57
)

const (
	flagAppendTime    = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
)

const sampleMillis = 1_700_000_000_000

var (
	be          = binary.BigEndian
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	compressors = []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantKind fails unless err matches one of kinds.
func wantKind(t testing.TB, err error, kinds ...error) {
	t.Helper()
	if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		t.Fatalf("got error %v, want one of %q", err, kinds)
	}
}

// sampleRecords has null, empty and long fields, and times that are out of
// order or absent.
func sampleRecords() []batch.Record {
	return []batch.Record{
		{Time: time.UnixMilli(sampleMillis), Key: []byte("key"), Value: []byte("value")},
		{Time: time.UnixMilli(sampleMillis - 70_000), Key: []byte{}},
		{Time: batch.NoTime, Value: bytes.Repeat([]byte("ab\xff"), 30)},
		{Time: time.UnixMilli(0), Value: []byte{}, Headers: []batch.Header{{Key: "h", Value: []byte("é\n")}, {Key: "h"}, {Value: []byte{}}}},
	}
}

func encodeBatch(t testing.TB, codec batch.Codec, base int64, recs ...batch.Record) batch.Batch {
	t.Helper()
	b, err := batch.Encoding{Codec: codec}.Append(nil, base, sampleMillis, recs...)
	noError(t, err)
	return b
}

// signBatch makes b's length and checksum true. A fuzzer cannot guess them, and
// would otherwise never get to the records.
func signBatch(b batch.Batch) batch.Batch {
	be.PutUint32(b[atLength:], uint32(len(b)-lengthEnd))
	be.PutUint32(b[atCRC:], crc32.Checksum(b[atCovered:], castagnoli))
	return b
}

// forgeBatch returns a batch with a true checksum around any payload.
func forgeBatch(t testing.TB, codec batch.Codec, count int32, payload []byte) batch.Batch {
	t.Helper()
	b := encodeBatch(t, batch.Uncompressed, 0, batch.Record{})[:batch.HeaderSize]
	b[atFlags] = byte(codec)
	be.PutUint32(b[atLastDelta:], uint32(max(count, 1)-1))
	be.PutUint32(b[atCount:], uint32(count))
	return signBatch(append(b, payload...))
}

// signLog returns a copy of a .log file in which the batches have true
// checksums, but for those whose bit is set in spoiled.
func signLog(file []byte, spoiled uint8) []byte {
	file = bytes.Clone(file)
	for i, rest := 0, batch.Batch(file); len(rest) >= batch.HeaderSize; i++ {
		size := rest.Size()
		if size < batch.HeaderSize || size > int64(len(rest)) {
			break
		}
		if spoiled>>i&1 == 0 {
			signBatch(rest[:size])
		}
		rest = rest[size:]
	}
	return file
}

// sampleLogs returns .log files that start at offset 0 and need [signLog].
func sampleLogs(t testing.TB) [][]byte {
	recs := sampleRecords()
	one := func(base int64) batch.Batch { return encodeBatch(t, batch.Uncompressed, base, recs[0]) }
	flagged := func(b batch.Batch, flags byte) batch.Batch { b[atFlags] |= flags; return b }
	marker := func(base int64, kind byte) batch.Batch {
		b := encodeBatch(t, batch.Uncompressed, base, batch.Record{Key: []byte{0, 0, 0, kind}, Value: make([]byte, 6)})
		return flagged(b, flagTransactional|flagControl)
	}
	var compressed []byte
	for i, codec := range compressors {
		compressed = append(compressed, encodeBatch(t, codec, int64(i*len(recs)), recs...)...)
	}
	plain := slices.Concat(one(0), one(1), encodeBatch(t, batch.Uncompressed, 2, recs...), one(6))
	nested := encodeBatch(t, batch.Uncompressed, 1, batch.Record{Value: slices.Concat(one(1), one(2))})
	return [][]byte{
		nil, plain, compressed,
		plain[:len(plain)-5],
		slices.Concat(plain, make([]byte, 80)),
		slices.Concat(one(0), nested, one(2)),
		slices.Concat(one(0), one(5), one(9)),
		slices.Concat(one(0), one(3), one(2), one(3)),
		slices.Concat(forgeBatch(t, batch.Uncompressed, 0, nil), one(1)),
		slices.Concat(flagged(one(0), flagTransactional), marker(1, 0), flagged(one(2), flagTransactional), marker(3, 1), one(4)),
	}
}

// decodeBatch returns b's records from an offset on, as far as they are sound.
func decodeBatch(d *batch.Decoder, b batch.Batch, from int64) (recs []batch.Record, err error) {
	if err := d.Reset(b); err != nil {
		return nil, err
	}
	if err := d.Skip(from); err != nil {
		return nil, err
	}
	for d.More() {
		var r batch.Record
		if err := d.Next(&r); err != nil {
			return recs, err
		}
		recs = append(recs, r)
	}
	return recs, nil
}

func sameField(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func sameRecord(a, b batch.Record) bool {
	return a.Offset == b.Offset && a.Time.Equal(b.Time) && sameField(a.Key, b.Key) && sameField(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b batch.Header) bool { return a.Key == b.Key && sameField(a.Value, b.Value) })
}

func wantSameRecords(t testing.TB, what string, got, want []batch.Record) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !sameRecord(got[i], want[i]) {
			t.Fatalf("%s: record %d is %.200s, want %.200s", what, i, fmt.Sprint(got[i]), fmt.Sprint(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: got %d records, want %d", what, len(got), len(want))
	}
}
