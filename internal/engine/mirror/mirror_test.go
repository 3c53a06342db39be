package mirror

import (
	"slices"
	"testing"

	"github.com/furrow/furrow/segment/batch"
)

func encode(t *testing.T, e batch.Encoding, base int64, values string) batch.Batch {
	t.Helper()
	var recs []batch.Record
	for _, c := range []byte(values) {
		recs = append(recs, batch.Record{Value: []byte{c}})
	}
	b, err := e.Append(nil, base, 1, recs...)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func compacted(t *testing.T, b batch.Batch, kept ...int64) batch.Batch {
	t.Helper()
	filter := batch.Filter{Keep: func(r *batch.Record) bool { return slices.Contains(kept, r.Offset) }}
	out, err := filter.Append(nil, b, new(batch.Decoder))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestSameBatch(t *testing.T) {
	var plain batch.Encoding
	producer := batch.Producer{ID: 7, Transactional: true}
	abc, abx, produced := encode(t, plain, 0, "abc"), encode(t, plain, 0, "abx"), encode(t, plain, 0, "abc")
	produced.SetProducer(producer)
	commit := batch.Batch(plain.AppendMarker(nil, 1, producer, batch.Commit))
	for name, c := range map[string]struct {
		a, b batch.Batch
		same bool
	}{
		"equal":                         {abc, abc, true},
		"compacted on one side":         {abc, compacted(t, abc, 1), true},
		"compacted on both":             {compacted(t, abc, 0, 2), compacted(t, abc, 1, 2), true},
		"another value":                 {abc, abx, false},
		"another value in what is left": {abc, compacted(t, abx, 2), false},
		"another offset":                {abc, encode(t, plain, 1, "bc"), false},
		"fewer records":                 {abc, encode(t, plain, 0, "ab"), false},
		"another epoch":                 {abc, encode(t, batch.Encoding{LeaderEpoch: 1}, 0, "abc"), false},
		"another producer":              {abc, produced, false},
		"a marker written anew":         {commit, batch.Encoding{LeaderEpoch: 1}.AppendMarker(nil, 2, producer, batch.Commit), true},
		"the other outcome":             {commit, plain.AppendMarker(nil, 1, producer, batch.Abort), false},
	} {
		if sameBatch(c.a, c.b) != c.same || sameBatch(c.b, c.a) != c.same {
			t.Errorf("%s: got %t, and %t the other way round", name, sameBatch(c.a, c.b), sameBatch(c.b, c.a))
		}
	}
}
