package log_test

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// lowerLimits gives topic "t" the least of every limit, and closes the store.
func lowerLimits(t *testing.T, s *log.Store) {
	t.Helper()
	topic, err := s.EnsureTopic("t", log.Config{MaxAppendBytes: 100, SegmentBytes: 1, IndexInterval: 1, Compact: true})
	check(t, err)
	wantErr(t, errOf(topic.Append(recordOfSize(t, 101))), log.ErrTooLarge)
	check(t, s.Close())
}

func TestWhatWasAcceptedAtALimitOutlivesALowerOne(t *testing.T) {
	t.Parallel()
	sweep(t)
	const limit = 200_000
	for _, mode := range allModes {
		for _, codec := range allCodecs {
			t.Run(fmt.Sprint(mode, "/", codec), func(t *testing.T) {
				dir := t.TempDir()
				spyOn(t, dir, nil)
				s, p := create(t, dir, log.Config{Sync: mode, Compression: codec, MaxAppendBytes: 5000})
				atFirst := readTree(t, dir)[stateFile]
				var want []log.Record
				try := func(at, over log.Record, refusal error) {
					t.Helper()
					wantErr(t, errOf(p.Append(over)), refusal)
					stored := appendAll(t, p, at)
					if stored[0].Offset != int64(len(want)) {
						t.Fatalf("got offset %d, want %d", stored[0].Offset, len(want))
					}
					want = append(want, stored...)
				}
				try(recordOfSize(t, 5000), recordOfSize(t, 5001), log.ErrTooLarge)
				check(t, errOf(s.EnsureTopic("t", log.Config{Sync: mode, Compression: codec, MaxAppendBytes: limit})))
				try(recordOfSize(t, limit), recordOfSize(t, limit+1), log.ErrTooLarge)
				try(log.Record{Time: log.NoTime, Headers: make([]log.Header, 1<<16)}, log.Record{Headers: make([]log.Header, 1<<16+1)}, log.ErrTooLarge)
				try(log.Record{Time: time.UnixMilli(0)}, log.Record{Time: time.UnixMilli(-1)}, log.ErrInvalid)
				try(log.Record{Time: log.NoTime, Headers: []log.Header{{Key: "\U0010ffff"}}},
					log.Record{Headers: []log.Header{{Key: "\xf4\x90\x80\x80"}}}, log.ErrInvalid)
				lowerLimits(t, s)

				// With the older state, recovery has to take them all in as well.
				for _, dir := range []string{dir, readTree(t, dir).with(stateFile, atFirst).write(t)} {
					spyOn(t, dir, nil)
					for _, readOnly := range []bool{true, false} {
						_, p = reopen(t, dir, log.Options{ReadOnly: readOnly})
						wantLog(t, p, want)
					}
				}
			})
		}
	}
}

func TestTheLargestAppendsAreStoredAndOneByteMoreIsNot(t *testing.T) {
	for _, c := range []struct {
		cfg  log.Config
		size int
	}{
		{log.Config{}, 16 << 20},
		{log.Config{MaxAppendBytes: 256 << 20, Compression: log.LZ4, SegmentBytes: math.MaxInt32}, 256 << 20},
	} {
		t.Run(fmt.Sprint(c.size), func(t *testing.T) {
			if c.size > 16<<20 && (testing.Short() || bits.UintSize < 64) {
				t.Skip("it takes about a gibibyte of memory")
			}
			dir := t.TempDir()
			s, p := create(t, dir, c.cfg)
			rec := recordOfSize(t, c.size+1)
			wantErr(t, errOf(p.Append(rec)), log.ErrTooLarge)
			rec.Value = rec.Value[1:]
			copy(rec.Value[len(rec.Value)-3:], "end")
			check(t, p.AppendAt(0, rec))
			lowerLimits(t, s)
			_, p = reopen(t, dir, log.Options{})
			got, err := p.NewReader(0, log.ReadOptions{MaxBytes: 1}).Poll()
			check(t, err)
			if len(got) != 1 || !bytes.Equal(got[0].Value, rec.Value) {
				t.Fatal("the record has changed")
			}
		})
	}
}

// logAt returns a directory with a log that has one record, at offset, in a
// segment that starts at base.
func logAt(t *testing.T, base, offset int64) (string, []log.Record) {
	rec := log.Record{Offset: offset, Time: time.UnixMilli(1)}
	data, err := batch.Encoding{}.Append(nil, offset, 0, rec)
	check(t, err)
	return tree{"t-0/" + segment.Name(base, segment.Log): data}.write(t), []log.Record{rec}
}

func TestASegmentRollsWhenItsOffsetsAreUsedUp(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		dir, want := logAt(t, 0, math.MaxInt32-1)
		s, p := create(t, dir, log.Config{Sync: mode, IndexInterval: 1})
		for i := range int64(2) {
			want = append(want, appendAll(t, p, log.Record{Time: time.UnixMilli(2 + i)})...)
		}
		check(t, s.Close())
		if logs := partitionFiles(t, dir, segment.Log); len(logs) != 2 || filepath.Base(logs[1]) != segment.Name(1<<31, segment.Log) {
			t.Fatalf("the segments are %v", logs)
		}
		for _, readOnly := range []bool{true, false} {
			_, p = reopen(t, dir, log.Options{ReadOnly: readOnly})
			wantLog(t, p, want)
			wantLookups(t, p, want)
		}
	}
}

func TestTheLastOffsetIsStoredAndNoneAfterIt(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		dir, want := logAt(t, math.MaxInt64-4, math.MaxInt64-4)
		s, p := create(t, dir, log.Config{Sync: mode})
		rec := log.Record{Time: time.UnixMilli(2)}
		wantErr(t, errOf(p.Append(rec, rec, rec)), log.ErrTooLarge)
		want = slices.Concat(want, appendAll(t, p, rec, rec))
		wantErr(t, errOf(p.Append(rec)), log.ErrTooLarge)
		check(t, s.Close())
		for _, readOnly := range []bool{true, false} {
			_, p = reopen(t, dir, log.Options{ReadOnly: readOnly})
			wantLog(t, p, want)
			wantLookups(t, p, want)
		}
	}
}
