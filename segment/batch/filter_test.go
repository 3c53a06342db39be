package batch_test

import (
	"testing"

	"github.com/furrow/furrow/segment/batch"
)

func TestDeleteHorizonNeverMakesABatchUnreadable(t *testing.T) {
	if testing.Short() {
		t.Skip("takes 1 GiB of memory")
	}
	const framing = 23 // of the two records, so that the batch is as large as can be
	recs := []batch.Record{{Key: []byte("k")}, {Value: make([]byte, batch.MaxSize-batch.HeaderSize-framing)}}
	b, err := batch.Encoding{Codec: batch.Snappy}.Append(nil, 0, 0, recs...)
	if err != nil {
		t.Fatal(err)
	}
	var d batch.Decoder
	out, err := batch.Filter{Keep: func(*batch.Record) bool { return true }, DeleteHorizon: 1 << 41}.Append(nil, b, &d)
	if err != nil {
		t.Fatal(err)
	}
	d.Recycle()
	if got, err := decodeAll(&d, out, 0); err != nil || len(got) != 2 || len(got[1].Value) != len(recs[1].Value) {
		t.Fatalf("read %d records: %v", len(got), err)
	}
	if _, has := batch.Batch(out).DeleteHorizon(); has {
		t.Fatal("the batch had room for the horizon")
	}
}
