package interop

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// keyedRecord has one of 30 keys, of which one is empty. Some are tombstones, some
// have headers, and some have no time.
func keyedRecord(rng *rand.Rand) log.Record {
	field := func(limit int) []byte {
		if rng.IntN(8) == 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(rng.Uint32())}, rng.IntN(limit+1)*min(rng.IntN(8), 1))
	}
	r := log.Record{Key: []byte{}, Value: field(200), Time: log.NoTime}
	if key := rng.IntN(30); key > 0 {
		r.Key = fmt.Append(nil, key)
	}
	if rng.IntN(10) > 0 {
		r.Time = time.UnixMilli(1_700_000_000_000 + rng.Int64N(1000))
	}
	for range rng.IntN(2) * rng.IntN(4) {
		r.Headers = append(r.Headers, log.Header{Key: fmt.Sprint("h", rng.IntN(3)), Value: field(9)})
	}
	return r
}

func TestFranzGoDecodesCompactedSegments(t *testing.T) {
	t.Parallel()
	for _, tc := range franzCodecs {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			dir, rng := t.TempDir(), seeded.Rand(t)
			s := openStore(t, dir)
			topic, err := s.EnsureTopic("t", log.Config{
				Compact: true, Sync: log.SyncManual, Compression: tc.codec, SegmentBytes: 3000, IndexInterval: 200,
			})
			check(t, err)
			p := topic.Partitions()[0]
			var want []log.Record
			for range 3 {
				for range 20 {
					recs := make([]log.Record, 1+rng.IntN(2)*rng.IntN(12))
					for i := range recs {
						recs[i] = keyedRecord(rng)
					}
					first, err := p.Append(recs...)
					check(t, err)
					for i, r := range recs {
						r.Offset = first + int64(i)
						if r.Time.Equal(log.NoTime) {
							r.Time = time.UnixMilli(-1) // as Kafka stores it
						}
						want = slices.DeleteFunc(want, func(old log.Record) bool { return bytes.Equal(old.Key, r.Key) })
						want = append(want, r)
					}
				}
				check(t, p.Compact(t.Context()))
			}
			check(t, s.Close())

			var got []log.Record
			for _, segment := range readSegments(t, filepath.Join(dir, "t-0")) {
				franzBatches(t, segment)
				got = append(got, franzFetch(t, segment)...)
			}
			wantRecords(t, got, want)
		})
	}
}
