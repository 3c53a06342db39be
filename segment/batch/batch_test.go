package batch_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log/logerr"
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

func TestCodecsWorkInOneSynctestBubbleAfterAnother(t *testing.T) {
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			for codec := range batch.Zstd + 1 {
				b, _ := batch.Encoding{Codec: codec}.Append(nil, 0, 0, batch.Record{Value: []byte("v")})
				if recs, err := decodeAll(new(batch.Decoder), b, 0); err != nil || string(recs[0].Value) != "v" {
					t.Fatalf("%v: got %v, %v", codec, recs, err)
				}
			}
		})
	}
}

func TestTimes(t *testing.T) {
	b, err := batch.Encoding{}.Append(nil, 0, 5000,
		batch.Record{Time: batch.NoTime}, batch.Record{}, batch.Record{Time: time.Unix(0, 0)}, batch.Record{Time: time.Unix(1, 999_999)})
	if err != nil {
		t.Fatal(err)
	}
	recs, err := decodeAll(new(batch.Decoder), b, 0)
	for i, want := range []time.Time{{}, time.UnixMilli(5000), time.UnixMilli(0), time.UnixMilli(1000)} {
		if err != nil || !recs[i].Time.Equal(want) {
			t.Errorf("record %d: got %v, %v; want %v", i, recs[i].Time, err, want)
		}
	}
}

func TestTheSizeLimitIsExact(t *testing.T) {
	rec := batch.Record{Key: []byte("k"), Value: make([]byte, 300), Headers: []batch.Header{{Key: "h"}}}
	b, _ := batch.Encoding{}.Append(nil, 0, 0, rec, rec)
	for _, codec := range []batch.Codec{batch.Uncompressed, batch.Zstd} {
		if _, err := (batch.Encoding{Codec: codec, MaxSize: len(b)}).Append(nil, 0, 0, rec, rec); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		if out, err := (batch.Encoding{Codec: codec, MaxSize: len(b) - 1}).Append(b[:3], 0, 0, rec, rec); !errors.Is(err, logerr.ErrTooLarge) || len(out) != 3 {
			t.Errorf("over the limit: %d bytes, %v", len(out), err)
		}
	}
}

func TestCheckCatchesEveryFlipThatItCan(t *testing.T) {
	b, _ := batch.Encoding{}.Append(nil, 0, 1, batch.Record{Value: []byte("value")})
	for bit := range 8 * len(b) {
		at, damaged := bit/8, batch.Batch(bytes.Clone(b))
		damaged[at] ^= 1 << (bit % 8)
		unchecked := at < 8 || at >= 12 && at < 16 // the base offset and the leader epoch
		if err := damaged.Check(); !unchecked && !errors.Is(err, logerr.ErrCorrupt) {
			t.Errorf("byte %d, bit %d: %v", at, bit%8, err)
		}
	}
}

func TestAnOldMessageIsNotDamage(t *testing.T) {
	body := []byte{1, 0, 0, 0, 0, 0, 0, 0, 0, 9, 255, 255, 255, 255, 0, 0, 0, 1, 'v'} // magic 1, no key
	message := binary.BigEndian.AppendUint32(make([]byte, 8), uint32(4+len(body)))
	message = append(binary.BigEndian.AppendUint32(message, crc32.ChecksumIEEE(body)), body...)
	if err := batch.Batch(message).Check(); !errors.Is(err, logerr.ErrFormat) {
		t.Fatalf("got %v", err)
	}
}

func Example() {
	b, err := batch.Encoding{Codec: batch.Zstd}.Append(nil, 40, time.Now().UnixMilli(),
		batch.Record{Key: []byte("a"), Value: []byte("one")},
		batch.Record{Key: []byte("b"), Value: []byte("two")})
	if err != nil {
		panic(err)
	}

	var decoder batch.Decoder
	if err = batch.Batch(b).Check(); err == nil {
		err = decoder.Reset(b)
	}
	for err == nil && decoder.More() {
		var r batch.Record
		err = decoder.Next(&r)
		fmt.Printf("%d %s=%s\n", r.Offset, r.Key, r.Value)
	}
	// Output:
	// 40 a=one
	// 41 b=two
}
