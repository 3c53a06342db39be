package batch_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"testing"
	"time"

	"github.com/furrow/furrow/segment/batch"
)

var singles = []batch.Record{
	{Key: []byte("key"), Value: []byte("value"), Time: time.UnixMilli(7)},
	{Value: []byte{}, Time: batch.NoTime},
	{Key: []byte{}, Value: make([]byte, 100)},
	{Key: make([]byte, 70), Value: []byte{0}},
}

func encode(t *testing.T, base int64, recs ...batch.Record) []byte {
	t.Helper()
	b, err := batch.Encoding{}.Append(nil, base, 5000, recs...)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestReadSinglesStopsAtTheFirstOtherBatch(t *testing.T) {
	var run []byte
	var want []batch.Record
	for i, rec := range singles {
		b := encode(t, int64(i), rec)
		recs, _ := decodeAll(new(batch.Decoder), b, 0)
		run, want = append(run, b...), append(want, recs...)
	}
	next, rec := int64(len(singles)), singles[0]
	for name, other := range map[string][]byte{
		"nothing":     nil,
		"a gap":       encode(t, next+1, rec),
		"two records": encode(t, next, rec, rec),
		"headers":     encode(t, next, batch.Record{Value: rec.Value, Headers: []batch.Header{{Value: []byte{}}}}),
		"a part":      encode(t, next, rec)[:batch.HeaderSize+5],
		"a marker":    batch.Encoding{}.AppendMarker(nil, 0, batch.Producer{ID: 1, Transactional: true}, batch.Abort),
	} {
		recs := make([]batch.Record, 10)
		for i := range recs {
			recs[i] = batch.Record{Key: []byte("old"), Time: time.UnixMilli(1), Headers: []batch.Header{{}}}
		}
		n, size := new(batch.Decoder).ReadSingles(recs, append(bytes.Clone(run), other...), 0)
		if size != len(run) || !reflect.DeepEqual(recs[:n], want) {
			t.Errorf("before %s: got %v in %d bytes, want %v in %d", name, recs[:n], size, want, len(run))
		}
	}
}

// Each byte takes each value, with the checksum as it was and made to fit.
func TestReadSinglesTakesNothingThatTheDecoderReadsOtherwise(t *testing.T) {
	const atCRC, afterCRC = 17, 21
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	compare := func(b batch.Batch) {
		got := make([]batch.Record, 1)
		n, size := new(batch.Decoder).ReadSingles(got, b, 3)
		if n == 0 {
			return
		}
		want, err := decodeAll(new(batch.Decoder), b[:size], 3)
		if err != nil || !reflect.DeepEqual(got, want) || b.IsControl() || b.IsTransactional() || b.NextOffset() != 4 {
			t.Fatalf("%x: got %v; the decoder has %v, %v", b, got, want, err)
		}
	}
	for _, rec := range singles {
		intact := encode(t, 3, rec)
		for at := range intact {
			for value := range 256 {
				b := bytes.Clone(intact)
				b[at] = byte(value)
				compare(b)
				binary.BigEndian.PutUint32(b[atCRC:], crc32.Checksum(b[afterCRC:], castagnoli))
				compare(b)
			}
		}
	}
}
