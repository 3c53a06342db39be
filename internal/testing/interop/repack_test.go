package interop

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
)

func TestFranzGoDecodesRepackedSegments(t *testing.T) {
	t.Parallel()
	for _, tc := range franzCodecs {
		if tc.codec == log.Uncompressed {
			continue
		}
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			dir, erased := t.TempDir(), []byte("key-3")
			var want []log.Record
			synctest.Test(t, func(t *testing.T) {
				s := openStore(t, dir)
				topic, err := s.EnsureTopic("events", log.Config{Repack: tc.codec, Sync: log.SyncManual, SegmentAge: time.Minute})
				check(t, err)
				want = appendEveryWay(t, s, topic.Partitions()[0], 300)
				time.Sleep(2 * time.Minute)
				check(t, s.Close())
			})
			s := openStore(t, dir)
			topic, err := s.Topic("events")
			check(t, err)
			p := topic.Partitions()[0]
			wantPacks(t, dir, p, want)
			_, err = p.Erase(t.Context(), erased)
			check(t, err)
			wantPacks(t, dir, p, slices.DeleteFunc(want, func(r log.Record) bool { return bytes.Equal(r.Key, erased) }))
			check(t, s.Close())
		})
	}
}

// appendEveryWay appends single records, and returns them as they were stored.
func appendEveryWay(t *testing.T, s *log.Store, p *log.Partition, count int) (stored []log.Record) {
	for n := range count {
		rec := log.Record{
			Key: fmt.Append(nil, "key-", n%7), Value: fmt.Appendf(nil, `{"type":"MoneyDeposited","currency":"EUR","amount":%d}`, n),
			Time: time.UnixMilli(1_700_000_000_000 - int64(n%5)), Headers: []log.Header{{Key: "by", Value: []byte("clerk")}},
		}
		var err error
		switch n % 3 {
		case 0:
			rec.Offset, err = p.Append(rec)
		case 1:
			rec.Offset, err = p.AppendOnce(7, int64(n/3), rec)
		default:
			_, rec.Offset = p.Bounds()
			err = s.Update(func(tx *log.Tx) error { return tx.Append(p, rec) })
		}
		check(t, err)
		stored = append(stored, rec)
	}
	return stored
}

// wantPacks wants franz-go to find the records in few batches, which cover every offset.
func wantPacks(t *testing.T, dir string, p *log.Partition, want []log.Record) {
	t.Helper()
	var got []log.Record
	var next int64
	batches := 0
	for _, segment := range readSegments(t, filepath.Join(dir, "events-0")) {
		got = append(got, franzFetch(t, segment)...)
		for _, b := range franzBatches(t, segment) {
			if b.FirstOffset != next {
				t.Fatalf("a batch begins at %d, where %d is due", b.FirstOffset, next)
			}
			next += int64(b.LastOffsetDelta) + 1
			batches++
		}
	}
	if _, end := p.Bounds(); next != end || batches > len(want)/10 {
		t.Fatalf("%d batches reach to %d, and the log to %d", batches, next, end)
	}
	wantRecords(t, got, want)
}
