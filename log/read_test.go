package log_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

func TestEveryReadAgreesWithWhatWasAppended(t *testing.T) {
	t.Parallel()
	for i, codec := range allCodecs {
		for _, mode := range allModes {
			t.Run(fmt.Sprint(codec, "/", mode), func(t *testing.T) {
				rng, dir := seeded.Rand(t), t.TempDir()
				cfg := log.Config{Sync: mode, Compression: codec, SegmentBytes: 4 << (10 + i), IndexInterval: 1 + rng.IntN(1024)}
				s, p := create(t, dir, cfg)
				want := fill(t, p, rng, 100)
				verify := func(p *log.Partition) {
					t.Helper()
					wantLog(t, p, want)
					wantLookups(t, p, want)
					from := rng.IntN(len(want))
					got, err := drain(p.Backward(int64(from), log.ReadOptions{}))
					check(t, err)
					slices.Reverse(got)
					wantRecords(t, got, want[:from+1])
					got, err = drain(p.Records(int64(from)))
					check(t, err)
					wantRecords(t, got, want[from:])
				}
				verify(p)
				check(t, s.Close())

				s, p = reopen(t, dir, log.Options{MaxOpenSegments: 2})
				want = append(want, fill(t, p, rng, 30)...)
				verify(p)
				check(t, s.Close())

				before := readTree(t, dir)
				_, p = reopen(t, dir, log.Options{ReadOnly: true})
				verify(p)
				wantTree(t, dir, before)
			})
		}
	}
}

func TestOffsetsOutsideTheBounds(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{})
	wantErr(t, errOf(p.Get(0)), log.ErrOutOfRange)
	wantErr(t, errOf(p.OffsetAt(time.Time{})), log.ErrNotFound)
	if recs, err := drain(p.Backward(log.Newest, log.ReadOptions{})); len(recs) > 0 || err != nil {
		t.Fatalf("an empty partition yields %v, %v", recs, err)
	}
	appendAll(t, p, value("a"), value("b"))

	for _, offset := range []int64{-1, 2, 3, 1<<63 - 1} {
		_, err := p.Get(offset)
		got, _ := errors.AsType[*log.RangeError](err)
		if want := (log.RangeError{Topic: "t", Offset: offset, End: 2}); got == nil || *got != want {
			t.Errorf("Get(%d): %v", offset, err)
		}
		wantErr(t, errOf(drain(p.Backward(offset, log.ReadOptions{}))), log.ErrOutOfRange)
	}
	wantErr(t, errOf(drain(p.Records(-1))), log.ErrOutOfRange)
	wantErr(t, errOf(drain(p.Records(3))), log.ErrOutOfRange)
	wantErr(t, errOf(p.NewReader(3, log.ReadOptions{}).Fetch(t.Context())), log.ErrOutOfRange)
	wantErr(t, errOf(p.CopyTo(io.Discard, 3, 1)), log.ErrOutOfRange)
	for _, end := range []int64{2, log.Newest} {
		if recs, err := drain(p.Records(end)); len(recs) > 0 || err != nil {
			t.Errorf("Records(%d) yields %v, %v", end, recs, err)
		}
	}
}

func TestRecordsStopsAtTheEndItSaw(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual})
	appendAll(t, p, value("a"), value("b"))
	seen := 0
	for _, err := range p.Records(log.Oldest) {
		check(t, err)
		appendAll(t, p, value("more"))
		seen++
	}
	if seen != 2 {
		t.Fatalf("saw %d records, want 2", seen)
	}
}

// Under synctest, time moves only when every goroutine is blocked, so a reader
// that polled would need time to pass.
func TestFollowIsWokenByTheAppend(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		synctest.Test(t, func(t *testing.T) {
			s, p := create(t, t.TempDir(), log.Config{Sync: mode, SegmentBytes: 300})
			got, done := make(chan log.Record), make(chan error)
			records := p.Follow(t.Context(), log.Newest)
			go func() {
				for r, err := range records {
					if err != nil {
						done <- err
						return
					}
					got <- r
				}
			}()
			began := time.Now()
			for i := range int64(20) {
				synctest.Wait()
				appendAll(t, p, value("x"))
				if r := <-got; r.Offset != i || !r.Time.Equal(began) {
					t.Fatalf("got offset %d at %v, want %d at %v", r.Offset, r.Time, i, began)
				}
			}
			if waited := time.Since(began); waited > 0 {
				t.Fatalf("the follower waited for %v", waited)
			}
			check(t, s.Close())
			wantErr(t, <-done, log.ErrClosed)
		})
	}
}

func TestFetchEndsWithItsContext(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, p := create(t, t.TempDir(), log.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantErr(t, errOf(p.NewReader(log.Oldest, log.ReadOptions{}).Fetch(ctx)), context.DeadlineExceeded)
		wantErr(t, errOf(drain(p.Follow(ctx, log.Oldest))), context.DeadlineExceeded)
	})
}

func TestReaderGoesOnWhereItsLoopWasLeft(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual})
	want := fill(t, p, seeded.Rand(t), 20)
	r := p.NewReader(log.Oldest, log.ReadOptions{})
	for rec, err := range r.Follow(t.Context()) {
		check(t, err)
		if rec.Offset == 4 {
			break
		}
	}
	if r.Offset() != 5 {
		t.Fatalf("the reader stands at %d, want 5", r.Offset())
	}
	got, err := r.Poll()
	check(t, err)
	wantRecords(t, got[:1], want[5:6])

	r.SetOffset(2)
	got, err = r.Poll()
	check(t, err)
	wantRecords(t, got[:1], want[2:3])
}

func TestPolledRecordsAreTheCallersToKeep(t *testing.T) {
	t.Parallel()
	for _, codec := range allCodecs {
		s, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual, Compression: codec, SegmentBytes: 20_000})
		want := fill(t, p, seeded.Rand(t), 300)
		var polls [][]log.Record
		for r := p.NewReader(log.Oldest, log.ReadOptions{MaxBytes: 1000}); r.Offset() < int64(len(want)); {
			recs, err := r.Poll()
			check(t, err)
			polls = append(polls, recs)
		}
		check(t, s.Close())
		got := slices.Concat(polls...)
		for _, r := range got {
			_, _ = append(r.Key, "spill"...), append(r.Value, "spill"...)
		}
		wantRecords(t, got, want)
	}
}

func TestReuseReadsWithoutAllocating(t *testing.T) {
	_, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual})
	want := fill(t, p, seeded.Rand(t), 1000)
	r := p.NewReader(log.Oldest, log.ReadOptions{Reuse: true, MaxBytes: 16 << 10})
	scan := func(each func([]log.Record)) {
		for r.SetOffset(log.Oldest); r.Offset() < int64(len(want)); {
			recs, err := r.Poll()
			check(t, err)
			each(recs)
		}
	}
	scan(func(recs []log.Record) { wantRecords(t, recs, want[recs[0].Offset:][:len(recs)]) })
	if allocs := testing.AllocsPerRun(3, func() { scan(func([]log.Record) {}) }); allocs > 0 {
		t.Fatalf("a scan allocates %v times", allocs)
	}
}

func TestAHugeCountComesInBoundedPolls(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual, Compression: log.Zstd})
	const count = 50_000
	appendAll(t, p, make([]log.Record, count)...)
	for r, next := p.NewReader(0, log.ReadOptions{Reuse: true}), int64(0); next < count; {
		recs, err := r.Poll()
		check(t, err)
		if len(recs) == 0 || len(recs) > count/10 || recs[0].Offset != next {
			t.Fatalf("got %d records at offset %d", len(recs), next)
		}
		next += int64(len(recs))
	}
}

func TestDurableOnlyWaitsForTheSync(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual})
		r := p.NewReader(log.Oldest, log.ReadOptions{DurableOnly: true})
		want := fill(t, p, seeded.Rand(t), 3)
		time.Sleep(time.Hour)
		if recs, err := r.Poll(); len(recs) > 0 || err != nil {
			t.Fatalf("before the sync: %v, %v", recs, err)
		}
		check(t, p.Sync())
		got, err := r.Poll()
		check(t, err)
		wantRecords(t, got[:1], want[:1])

		const interval = 300 * time.Millisecond
		check(t, errOf(s.EnsureTopic("t", log.Config{Sync: log.SyncPeriodic, SyncInterval: interval})))
		r.SetOffset(log.Newest)
		for _, pause := range []time.Duration{0, interval / 3, 7 * interval / 2, time.Hour} {
			time.Sleep(pause)
			appendAll(t, p, value("x"))
			began := time.Now()
			check(t, errOf(r.Fetch(t.Context())))
			if waited := time.Since(began); waited > interval {
				t.Fatalf("the sync came after %v", waited)
			}
		}
	})
}

func TestDropBehindReadsTheSameRecords(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual, SegmentBytes: 14 << 20})
	const count = 300
	for i := range count {
		appendAll(t, p, log.Record{Value: bytes.Repeat([]byte{byte(i)}, 100_000)})
	}
	check(t, p.Sync())
	for r := p.NewReader(0, log.ReadOptions{DropBehind: true, Reuse: true}); r.Offset() < count; {
		recs, err := r.Poll()
		check(t, err)
		for _, rec := range recs {
			if bytes.Count(rec.Value, []byte{byte(rec.Offset)}) != 100_000 {
				t.Fatalf("record %d is wrong", rec.Offset)
			}
		}
	}
}

func TestCopyToSendsTheFilesBytesInWholeBatches(t *testing.T) {
	t.Parallel()
	rng, dir := seeded.Rand(t), t.TempDir()
	s, p := create(t, dir, log.Config{Sync: log.SyncManual, SegmentBytes: 30_000, IndexInterval: 500})
	end := int64(len(fill(t, p, rng, 200)))
	check(t, s.Close())
	var stored []byte
	for _, path := range partitionFiles(t, dir, ".log") {
		data, err := os.ReadFile(path)
		check(t, err)
		stored = append(stored, data...)
	}

	_, p = reopen(t, dir, log.Options{})
	for _, most := range []int64{1, 700, 9000, 70_000, 1<<63 - 1} {
		var sent bytes.Buffer
		for next := int64(0); next < end; {
			before := sent.Len()
			var err error
			next, err = p.CopyTo(&sent, next, most)
			check(t, err)
			n, first, following := int64(sent.Len()-before), batch.Batch(stored[before:]), batch.Batch(stored[sent.Len():])
			if n > most && n != first.Size() {
				t.Fatalf("sent %d bytes with a limit of %d", n, most)
			}
			if len(following) > 0 && (following.BaseOffset() != next || n+following.Size() <= most) {
				t.Fatalf("stopped at offset %d after %d of %d bytes", next, n, most)
			}
		}
		if !bytes.Equal(sent.Bytes(), stored) {
			t.Fatalf("with a limit of %d, the bytes differ", most)
		}
	}
	if next, err := p.CopyTo(io.Discard, log.Newest, 1); next != end || err != nil {
		t.Fatalf("at the end: %d, %v", next, err)
	}
}

func TestReadOnlyStoreFollowsALiveWriter(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		rng, dir := seeded.Rand(t), t.TempDir()
		writer := openStore(t, dir, log.Options{})
		reader := openStore(t, dir, log.Options{ReadOnly: true})
		wantErr(t, errOf(reader.Topic("t")), log.ErrNotFound)
		topic, err := writer.EnsureTopic("t", log.Config{Sync: mode, SegmentBytes: 5000})
		check(t, err)
		seen, err := reader.Topic("t")
		check(t, err)

		followed := make(chan []log.Record)
		go func() {
			var got []log.Record
			for r, err := range seen.Partitions()[0].Follow(t.Context(), log.Oldest) {
				if err != nil || string(r.Value) == "the end" {
					break
				}
				got = append(got, r)
			}
			followed <- got
		}()
		want := fill(t, topic.Partitions()[0], rng, 300)
		last := appendAll(t, topic.Partitions()[0], log.Record{Value: []byte("the end"), Time: log.NoTime})
		wantRecords(t, <-followed, want)
		wantLookups(t, seen.Partitions()[0], append(want, last...))

		wantErr(t, errOf(seen.Append(value("x"))), log.ErrReadOnly)
		wantErr(t, seen.Partitions()[0].Sync(), log.ErrReadOnly)
		wantErr(t, errOf(reader.EnsureTopic("t", log.Config{})), log.ErrReadOnly)
		wantErr(t, reader.DeleteTopic("t"), log.ErrReadOnly)

		check(t, writer.DeleteTopic("t"))
		wantErr(t, errOf(seen.Partitions()[0].NewReader(log.Newest, log.ReadOptions{}).Poll()), log.ErrNotFound)
		wantErr(t, errOf(reader.Topic("t")), log.ErrNotFound)
	}
}
