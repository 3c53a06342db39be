package batch_test

import (
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

func TestASparseBatchKeepsOffsetsAndTimes(t *testing.T) {
	t.Parallel()
	want := []batch.Record{{Offset: 11, Value: []byte("no time")}, {Offset: 300, Time: time.UnixMilli(5), Key: []byte{}}}
	for codec := batch.Uncompressed; codec <= batch.Zstd; codec++ {
		b, err := batch.Encoding{Codec: codec}.AppendSparse(nil, 10, 400, want...)
		if err != nil {
			t.Fatal(err)
		}
		if b := batch.Batch(b); b.Check() != nil || b.BaseOffset() != 10 || b.NextOffset() != 400 || b.MaxTimestamp() != 5 {
			t.Fatalf("%v: the header is %x", codec, b[:batch.HeaderSize])
		}
		if got, err := decodeAll(new(batch.Decoder), b, 0); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v: got %+v, %v", codec, got, err)
		}
	}
	for _, bounds := range [][2]int64{{12, 400}, {10, 300}, {-1, 400}, {10, 0}, {10, math.MaxInt32 + 11}} {
		if _, err := (batch.Encoding{}).AppendSparse(nil, bounds[0], bounds[1], want...); !errors.Is(err, logerr.ErrInvalid) {
			t.Errorf("bounds %v give %v", bounds, err)
		}
	}
}
