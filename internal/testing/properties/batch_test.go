package properties

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/furrow/furrow/segment/batch"
)

func decodeAll(d *batch.Decoder, b batch.Batch, from int64) (recs []batch.Record, err error) {
	if err = b.Check(); err == nil {
		err = d.Reset(b)
	}
	if err == nil {
		err = d.Skip(from)
	}
	for err == nil && d.More() {
		recs = append(recs, batch.Record{})
		err = d.Next(&recs[len(recs)-1])
	}
	return recs, err
}

func field(t *rapid.T) []byte {
	if rapid.Bool().Draw(t, "null") {
		return nil
	}
	// The lengths at which a varint grows, and one of several compression blocks.
	n := rapid.OneOf(rapid.IntRange(0, 70), rapid.IntRange(8185, 8195), rapid.Just(140_000)).Draw(t, "length")
	unit := rapid.SliceOfN(rapid.Byte(), 1, 9).Draw(t, "bytes")
	return bytes.Repeat(unit, n/len(unit)+1)[:n]
}

func TestRecordsSurviveEveryCodec(t *testing.T) {
	record := rapid.Custom(func(t *rapid.T) batch.Record {
		r := batch.Record{Key: field(t), Value: field(t), Time: time.UnixMilli(rapid.Int64Range(0, 1<<53).Draw(t, "time"))}
		for _, key := range rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "headers") {
			r.Headers = append(r.Headers, batch.Header{Key: key, Value: field(t)})
		}
		return r
	})
	var decoder batch.Decoder
	rapid.Check(t, func(t *rapid.T) {
		recs := rapid.SliceOfN(record, 1, 6).Draw(t, "records")
		codec := batch.Codec(rapid.IntRange(0, 4).Draw(t, "codec"))
		base, skip := rapid.Int64Range(0, 1<<62).Draw(t, "base"), rapid.IntRange(0, len(recs)-1).Draw(t, "skip")
		out, err := batch.Encoding{Codec: codec}.Append([]byte("before"), base, 0, recs...)
		if err != nil || !bytes.HasPrefix(out, []byte("before")) {
			t.Fatalf("Append: %v", err)
		}
		b := batch.Batch(out[len("before"):])
		latest := int64(0)
		for i := range recs {
			recs[i].Offset, latest = base+int64(i), max(latest, recs[i].Time.UnixMilli())
		}
		if b.Codec() != codec || b.Count() != len(recs) || b.NextOffset() != base+int64(len(recs)) || b.MaxTimestamp() != latest {
			t.Fatalf("the header is % x", b[:batch.HeaderSize])
		}
		decoder.Recycle()
		if got, err := decodeAll(&decoder, b, base+int64(skip)); err != nil || !reflect.DeepEqual(got, recs[skip:]) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}
