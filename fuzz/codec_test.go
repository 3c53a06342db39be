package fuzz

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

const xerialHeader = "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01"

// FuzzCodec takes its input for a compressed stream in each codec. What the
// decoder accepts must be what a decompressor that has no past makes of it.
func FuzzCodec(f *testing.F) {
	recs := sampleRecords()
	plain := encodeBatch(f, batch.Uncompressed, 0, recs...)
	want, err := decodeBatch(new(batch.Decoder), plain, 0)
	noError(f, err)
	var sound []batch.Batch
	for i, codec := range compressors {
		sound = append(sound, encodeBatch(f, codec, 0, recs...))
		stream := []byte(sound[i][batch.HeaderSize:])
		f.Add(uint8(i), stream, uint8(len(recs)))
		f.Add(uint8(i), stream[:len(stream)-3], uint8(len(recs)))
		f.Add(uint8(i), slices.Concat(stream, stream), uint8(len(recs)))
		// This outgrows the room that the decoder tries first.
		f.Add(uint8(i), []byte(encodeBatch(f, codec, 0, batch.Record{Value: make([]byte, 70_000)})[batch.HeaderSize:]), uint8(1))
	}
	f.Add(uint8(slices.Index(compressors, batch.Snappy)), s2.EncodeSnappy(nil, plain[batch.HeaderSize:]), uint8(len(recs)))

	f.Fuzz(func(t *testing.T, choice uint8, stream []byte, count uint8) {
		which := int(choice) % len(compressors)
		codec, b := compressors[which], forgeBatch(t, compressors[which], int32(count), stream)
		var d batch.Decoder
		if err := d.Reset(b); err != nil {
			wantKind(t, err, logerr.ErrCorrupt, logerr.ErrTooLarge)
		} else if len(stream) > 0 && d.Len() <= 1<<20 {
			inflated, err := inflateAfresh(codec, stream)
			if err != nil || len(inflated) != d.Len() {
				t.Fatalf("%v: got %d bytes, want %d and error %v", codec, d.Len(), len(inflated), err)
			}
			got, gotErr := decodeBatch(&d, b, 0)
			same, sameErr := decodeBatch(new(batch.Decoder), forgeBatch(t, batch.Uncompressed, int32(count), inflated), 0)
			if (gotErr == nil) != (sameErr == nil) {
				t.Fatalf("%v: got error %v, and uncompressed %v", codec, gotErr, sameErr)
			}
			wantSameRecords(t, "against the uncompressed batch", got, same)
		}

		// Decompressors are pooled, so a bad stream must leave no mark on one.
		d.Recycle()
		got, err := decodeBatch(&d, sound[which], 0)
		noError(t, err)
		wantSameRecords(t, "the next batch", got, want)

		// The input serves as something to compress as well.
		rec := batch.Record{Value: stream}
		inflated, err := inflateAfresh(codec, encodeBatch(t, codec, 0, rec)[batch.HeaderSize:])
		if err != nil || !bytes.Equal(inflated, encodeBatch(t, batch.Uncompressed, 0, rec)[batch.HeaderSize:]) {
			t.Fatalf("%v: what was compressed does not come back: %v", codec, err)
		}
	})
}

func inflateAfresh(codec batch.Codec, stream []byte) ([]byte, error) {
	switch in := bytes.NewReader(stream); codec {
	case batch.Gzip:
		r, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case batch.LZ4:
		return io.ReadAll(lz4.NewReader(in))
	case batch.Zstd:
		r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer r.Close()
		return r.DecodeAll(stream, nil)
	default:
		return inflateXerial(stream)
	}
}

func inflateXerial(stream []byte) (all []byte, err error) {
	if len(stream) < len(xerialHeader) || !bytes.HasPrefix(stream, []byte(xerialHeader[:8])) {
		return s2.Decode(nil, stream)
	}
	for r := (naiveReader{rest: stream[len(xerialHeader):]}); len(r.rest) > 0; {
		length := r.take(4)
		if r.bad {
			return nil, errors.New("a block's length is cut short")
		}
		block, err := s2.Decode(nil, r.take(int64(be.Uint32(length))))
		if err != nil {
			return nil, err
		}
		all = append(all, block...)
	}
	return all, nil
}
