package interop

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestFranzGoDecodesErasedSegments(t *testing.T) {
	t.Parallel()
	for _, tc := range franzCodecs {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			dir, key := t.TempDir(), []byte("key-7")
			s := openStore(t, dir)
			topic, err := s.EnsureTopic("events", log.Config{Compression: tc.codec, Sync: log.SyncManual, SegmentBytes: 256 << 10})
			check(t, err)
			p, appends := topic.Partitions()[0], franzAppends(t)
			for i, recs := range appends {
				if i%3 == 2 || i == len(appends)-1 {
					recs[len(recs)-1].Key = key
				}
				_, err := p.Append(recs...)
				check(t, err)
			}
			_, err = p.Erase(t.Context(), key)
			check(t, err)
			check(t, s.Close())

			var got []log.Record
			var next int64
			for _, segment := range readSegments(t, filepath.Join(dir, "events-0")) {
				got = append(got, franzFetch(t, segment)...)
				for _, b := range franzBatches(t, segment) {
					if b.FirstOffset != next {
						t.Fatalf("a batch begins at %d, where %d is due", b.FirstOffset, next)
					}
					next += int64(b.LastOffsetDelta) + 1
				}
			}
			wantRecords(t, got, slices.DeleteFunc(slices.Concat(appends...), func(r log.Record) bool { return bytes.Equal(r.Key, key) }))
		})
	}
}
