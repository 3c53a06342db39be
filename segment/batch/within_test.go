package batch_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// asStream compresses a plain batch as Kafka's Java client does: the frame does not tell its content's size.
func asStream(t *testing.T, plain batch.Batch) batch.Batch {
	t.Helper()
	const atLength, atCRC, atAttributes = 8, 17, 21
	out := bytes.NewBuffer(slices.Clone(plain[:batch.HeaderSize]))
	w, err := zstd.NewWriter(out, zstd.WithEncoderCRC(false))
	if err != nil {
		t.Fatal(err)
	}
	_, err = w.Write(plain[batch.HeaderSize:])
	if err = errors.Join(err, w.Flush(), w.Close()); err != nil {
		t.Fatal(err)
	}
	b := out.Bytes()
	b[atAttributes+1] |= byte(batch.Zstd)
	binary.BigEndian.PutUint32(b[atLength:], uint32(len(b)-atLength-4))
	binary.BigEndian.PutUint32(b[atCRC:], crc32.Checksum(b[atAttributes:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func TestResetWithinTellsTooLittleRoomFromDamage(t *testing.T) {
	for _, count := range []int{1, 20, 100} {
		records := slices.Repeat([]batch.Record{{Value: bytes.Repeat([]byte("furrow"), 1000)}}, count)
		plain, _ := batch.Encoding{}.Append(nil, 0, 0, records...)
		forms := map[string]batch.Batch{"zstd stream": asStream(t, plain)}
		for codec := batch.Gzip; codec <= batch.Zstd; codec++ {
			forms[codec.String()], _ = batch.Encoding{Codec: codec}.Append(nil, 0, 0, records...)
		}
		size := len(plain) - batch.HeaderSize
		for name, b := range forms {
			var d batch.Decoder
			for _, room := range []int{0, 1, size / 3, size / 2, size - 17, size - 1} {
				if err := d.ResetWithin(b, make([]byte, room)); !errors.Is(err, logerr.ErrTooLarge) {
					t.Errorf("%s of %d bytes in %d: got %v, want ErrTooLarge", name, size, room, err)
				}
			}
			for _, room := range []int{size, size + 1, size + 17, 2 * size} {
				got := make([]batch.Record, count)
				err := d.ResetWithin(b, make([]byte, room))
				if err == nil {
					_, err = d.Read(got)
				}
				if err != nil || !bytes.Equal(got[count-1].Value, records[0].Value) {
					t.Errorf("%s of %d bytes in %d: %v", name, size, room, err)
				}
			}
			if err := d.ResetWithin(b[:len(b)-5], make([]byte, 1<<20)); !errors.Is(err, logerr.ErrCorrupt) {
				t.Errorf("%s of %d bytes, cut short: got %v, want ErrCorrupt", name, size, err)
			}
		}
	}
}
