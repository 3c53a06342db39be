package repack_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/engine/repack"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

func data(id int64, sequence int32, transactional bool) batch.Batch {
	b, _ := batch.Encoding{}.Append(nil, 0, 1, batch.Record{Value: bytes.Repeat([]byte("v"), 100)})
	batch.Batch(b).SetProducer(batch.Producer{ID: id, Sequence: sequence, Transactional: transactional})
	return b
}

func plain() batch.Batch { return data(-1, -1, false) }

func marker(id int64, m batch.Marker) batch.Batch {
	return batch.Encoding{}.AppendMarker(nil, 1, batch.Producer{ID: id}, m)
}

func idempotent(from int32, count int) (batches []batch.Batch) {
	for i := range int32(count) {
		batches = append(batches, data(7, from+i, false))
	}
	return batches
}

func withHorizon(b batch.Batch) batch.Batch {
	out, _ := batch.Filter{Keep: func(*batch.Record) bool { return true }, DeleteHorizon: 9}.Append(nil, b, new(batch.Decoder))
	return out
}

func TestWhichBatchesAreMerged(t *testing.T) {
	t.Parallel()
	const a, b = txn.FirstID, txn.FirstID + 1
	for name, c := range map[string]struct {
		batches []batch.Batch
		bases   []int64 // of the new batches
	}{
		"committed":                {[]batch.Batch{plain(), data(a, 0, true), data(a, 1, true), marker(a, batch.Commit), plain()}, []int64{0}},
		"aborted":                  {[]batch.Batch{plain(), plain(), data(a, 0, true), marker(a, batch.Abort)}, []int64{0, 2, 3}},
		"in a round with an abort": {[]batch.Batch{data(a, 0, true), data(b, 0, true), marker(a, batch.Commit), marker(b, batch.Abort)}, []int64{0, 1, 2, 3}},
		"begun in another segment": {[]batch.Batch{data(a, 1, true), marker(a, batch.Commit), plain(), plain()}, []int64{0, 1, 2}},
		"ended in another segment": {[]batch.Batch{plain(), plain(), data(a, 0, true)}, []int64{0, 2}},
		"Kafka's transaction":      {[]batch.Batch{data(7, 0, true), marker(7, batch.Commit)}, []int64{0, 1}},
		"a delete horizon":         {[]batch.Batch{plain(), withHorizon(plain()), plain(), plain()}, []int64{0, 1, 2}},
		"idempotent":               {idempotent(0, 8), []int64{0, 3, 4, 5, 6, 7}},
		"a sequence's stride":      {idempotent(1<<29-3, 10), []int64{0, 2, 3, 5, 6, 7, 8, 9}},
	} {
		var bases []int64
		packer := repack.Packer{Codec: batch.Zstd, Recent: new(repack.Recent), MergeTransactions: true}
		packer.Emit = func(out batch.Batch, _ bool) error {
			alone := out.NextOffset() == out.BaseOffset()+1
			if alone && out.Producer() != c.batches[out.BaseOffset()].Producer() || !alone && !repack.MayBePack(out) || out.Check() != nil {
				t.Errorf("%s: the batch at %d has the header %x", name, out.BaseOffset(), out[:batch.HeaderSize])
			}
			bases = append(bases, out.BaseOffset())
			return nil
		}
		for offset, in := range c.batches {
			in.SetBaseOffset(int64(offset))
			packer.Recent.Observe(in)
		}
		for _, in := range c.batches {
			if err := packer.Add(in); err != nil {
				t.Fatal(err)
			}
		}
		if err := packer.Flush(); err != nil || !slices.Equal(bases, c.bases) {
			t.Errorf("%s: batches begin at %v, want %v; error %v", name, bases, c.bases, err)
		}
	}
}
