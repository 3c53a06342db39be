package clients

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

var codecs = []log.Codec{log.Uncompressed, log.Gzip, log.Snappy, log.LZ4, log.Zstd}

// sent ends with a record that is a thousand times the size of its compressed form.
func sent(yield func(key, value string) bool) {
	for key, value := range firstRecords(200) {
		if !yield(key, value) {
			return
		}
	}
	yield("large", strings.Repeat("furrow", 50_000))
}

func TestEveryCodecIsStoredAsItCameAndReadBack(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		dir := storeWith(t, log.Config{}, "t")
		server, store := serve(t, dir), inspect(t, dir)
		var want []record
		for _, codec := range codecs {
			from := int64(len(want))
			check(t, c.produce(patient(t), server.endpoint, "t", codec, sent))
			for key, value := range sent {
				want = append(want, record{0, int64(len(want)), key, value})
			}
			batches := batchesOf(t, store, "t", from)
			// A client sends a batch uncompressed if that is smaller.
			if !slices.ContainsFunc(batches, func(b batch.Batch) bool { return b.Codec() == codec }) {
				t.Errorf("no batch is in %v", codec)
			}
			if p := batches[0].Producer(); (p.ID >= 0) != c.idempotent() {
				t.Errorf("the producer is %+v", p)
			}
		}
		if got := stored(t, store, "t"); !slices.Equal(got, want) {
			t.Fatalf("%d records are stored, and they are not the %d sent", len(got), len(want))
		}
		join(t, c, server.endpoint, "t", "g").wantExactly(t, want)
	})
}

func batchesOf(t *testing.T, store *log.Store, topic string, from int64) (all []batch.Batch) {
	t.Helper()
	var stream bytes.Buffer
	_, err := must(store.Topic(topic)).Partitions()[0].CopyTo(&stream, from, math.MaxInt64)
	check(t, err)
	for rest := batch.Batch(stream.Bytes()); len(rest) > 0; rest = rest[rest.Size():] {
		all = append(all, rest[:rest.Size()])
	}
	return all
}
