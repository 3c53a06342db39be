package log_test

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func claim(t testing.TB, s *log.Store, group string, p *log.Partition) *log.Claim {
	t.Helper()
	claims, err := must(s.Group(group)).Claim(p)
	check(t, err)
	return claims[0]
}

func appendMany(t testing.TB, p *log.Partition, n int) {
	t.Helper()
	for i := range n {
		appendAll(t, p, log.Record{Key: []byte("k"), Value: make([]byte, 100), Time: time.UnixMilli(int64(1000 * i))})
	}
}

func wantProgress(t testing.TB, s *log.Store, p *log.Partition, want log.Progress) {
	t.Helper()
	if got, err := must(s.Group("g")).Progress(p); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("the progress is %+v, %v; want %+v", got, err, want)
	}
}

func wantLag(t testing.TB, s *log.Store, records, missed int64) {
	t.Helper()
	if got := must(must(s.Group("g")).Lag())[0]; got.Records != records || got.Missed != missed {
		t.Fatalf("the lag is %+v, want %d records and %d missed", got, records, missed)
	}
}

func TestCommitsMergeAndLast(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{Sync: log.SyncManual})
	appendMany(t, p, 20)
	c, due := claim(t, s, "g", p), time.UnixMilli(5000)
	check(t, c.Commit(log.Progress{Offset: 3, Finished: []log.OffsetRange{{10, 12}, {5, 7}}, Retries: []log.RetryState{{4, 1, due}, {8, 1, due}}}))
	check(t, c.Commit(log.Progress{Offset: 1, Finished: []log.OffsetRange{{3, 5}, {11, 14}}, Retries: []log.RetryState{{8, 2, due}}}))
	want := log.Progress{Offset: 7, Finished: []log.OffsetRange{{10, 14}}, Retries: []log.RetryState{{8, 2, due}}}
	wantErr(t, c.Commit(log.Progress{Offset: 21}), log.ErrOutOfRange)
	wantErr(t, c.Commit(log.Progress{Offset: -1}), log.ErrOutOfRange)
	if durable := s.Stats().Partitions[0].Durable; durable < 14 {
		t.Fatalf("the group has got to 14, and the log is on disk to %d", durable)
	}
	beside, q := reopen(t, dir, log.Options{ReadOnly: true})
	wantProgress(t, beside, q, want)
	wantLag(t, beside, 9, 0)
	wantErr(t, must(beside.Group("g")).Reset(q, 0), log.ErrReadOnly)
	wantErr(t, errOf(must(beside.Group("g")).Progress(p)), log.ErrInvalid)
	check(t, s.Close())
	wantErr(t, c.Commit(log.Progress{Offset: 8}), log.ErrClosed)
	s, p = reopen(t, dir, log.Options{})
	wantProgress(t, s, p, want)
}

func TestGroupsAreResetListedAndDeleted(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{})
	appendMany(t, p, 10)
	wantErr(t, errOf(s.Group("")), log.ErrInvalid)
	g := must(s.Group("g"))
	wantErr(t, errOf(g.Lag()), log.ErrNotFound)
	wantErr(t, s.DeleteGroup("g"), log.ErrNotFound)

	c := claim(t, s, "g", p)
	check(t, c.Commit(log.Progress{Finished: []log.OffsetRange{{8, 9}}}))
	for _, err := range []error{errOf(g.Claim(p)), g.Reset(p, 0), s.DeleteGroup("g")} {
		wantErr(t, err, log.ErrConflict)
	}
	c.Release()
	wantErr(t, c.Commit(log.Progress{Offset: 1}), log.ErrClosed)
	wantErr(t, g.Reset(p, 11), log.ErrOutOfRange)
	for seconds, want := range map[int64]int64{4: 4, 99: 10} {
		check(t, g.ResetToTime(p, time.Unix(seconds, 0)))
		wantProgress(t, s, p, log.Progress{Offset: want})
	}
	check(t, errors.Join(g.Reset(p, log.Oldest), p.TruncateBefore(3), must(s.Group("a")).Reset(p, log.Newest)))
	wantLag(t, s, 7, 3)
	if groups := must(s.Groups()); len(groups) != 2 || groups[0].Name() != "a" || groups[1] != g {
		t.Fatalf("the groups are %v", groups)
	}

	check(t, errors.Join(s.DeleteGroup("a"), s.DeleteTopic("t")))
	p = must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	wantErr(t, errOf(g.Progress(p)), log.ErrNotFound)
	if groups := must(s.Groups()); len(groups) != 0 {
		t.Fatalf("%d groups are left", len(groups))
	}
	wantErr(t, s.DeleteTopic("__furrow_state"), log.ErrNotFound)
}

func TestACutTakesGroupsBackAndVoidsTheirClaims(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{})
	appendMany(t, p, 10)
	c := claim(t, s, "g", p)
	check(t, c.Commit(log.Progress{Offset: 2, Finished: []log.OffsetRange{{4, 9}}}))
	check(t, p.TruncateAfter(5))
	appendMany(t, p, 10)
	wantErr(t, c.Commit(log.Progress{Offset: 10}), log.ErrTruncated)
	wantProgress(t, s, p, log.Progress{Offset: 2, Finished: []log.OffsetRange{{4, 6}}})
	check(t, p.Reset(1))
	wantProgress(t, s, p, log.Progress{Offset: 1})
}

func TestARecordIsConsumedOnce(t *testing.T) {
	t.Parallel()
	s, in, out := pair(t, t.TempDir(), log.Config{})
	for range 3 {
		check(t, appendBoth(s, value("in"), in))
	}
	c := claim(t, s, "g", in)
	wantLag(t, s, 3, 0)
	results := make(chan error)
	for i := range 12 {
		go func() {
			results <- s.Update(func(tx *log.Tx) error {
				offset := int64(i % 3 * 2)
				return errors.Join(tx.Append(out, value("out")), tx.Consume(c, log.OffsetRange{First: offset, Next: offset + 1}))
			})
		}()
	}
	for range 12 {
		if err := <-results; err != nil {
			wantErr(t, err, log.ErrConflict)
		}
	}
	wantValues(t, out, "out", "out", "out")
	wantLag(t, s, 0, 0)
}

func TestRetainUntilConsumedWaitsForEveryGroup(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, p, other := pair(t, dir, log.Config{RetainUntilConsumed: true, SegmentBytes: 500})
		wantStart := func(want int64) {
			t.Helper()
			time.Sleep(10 * time.Second)
			if start, _ := p.Bounds(); start != want {
				t.Fatalf("the log starts at %d, want %d", start, want)
			}
		}
		appendMany(t, p, 20)
		wantStart(0)
		claim(t, s, "elsewhere", other).Release()
		fast, slow := claim(t, s, "fast", p), claim(t, s, "slow", p)
		check(t, errors.Join(fast.Commit(log.Progress{Offset: 20}), slow.Commit(log.Progress{Offset: 7, Finished: []log.OffsetRange{{8, 20}}})))
		wantStart(0)
		check(t, s.DeleteGroup("elsewhere"))
		wantStart(7)
		check(t, errors.Join(slow.Commit(log.Progress{Offset: 8}), s.Close()))
		_, p = reopen(t, dir, log.Options{})
		wantStart(20)
		if logs := partitionFiles(t, dir, ".log"); len(logs) != 1 {
			t.Fatalf("%v are left", logs)
		}
	})
}

func TestAFullDiskTakesANewGroupAndItsCommits(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		p := s.Topics()[0].Partitions()[0]
		appendMany(t, p, 300)
		check(t, s.Close())
		disk.SetFree(0)
		s, p = reopen(t, dir, log.Options{})
		c := claim(t, s, "g", p)
		for offset := range int64(301) {
			check(t, c.Commit(log.Progress{Offset: offset}))
		}
		wantLag(t, s, 0, 0)
	})
}

func TestTheStateStaysSmall(t *testing.T) {
	t.Parallel()
	sweep(t)
	onSimulatedDisk(t, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store) {
		p := s.Topics()[0].Partitions()[0]
		appendAll(t, p, make([]log.Record, 60_000)...)
		c, scattered := claim(t, s, "g", p), log.Progress{}
		for offset := int64(1001); offset < 60_000; offset += 2 {
			scattered.Finished = append(scattered.Finished, log.OffsetRange{First: offset, Next: offset + 1})
		}
		for scattered.Offset = 1; scattered.Offset < 80; scattered.Offset++ { // nearly 5 MiB in all
			check(t, c.Commit(scattered))
		}
		time.Sleep(time.Minute)
		total := 0
		for _, data := range disk.Files(filepath.Join(dir, "__furrow_state-0")) {
			total += len(data)
		}
		if total == 0 || total > 3<<19 {
			t.Fatalf("the state takes %d bytes", total)
		}
	})
}

func TestDamagedStateStopsOnlyGroupsAndTransactions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	appendMany(t, p, 5)
	c := claim(t, s, "g", p)
	check(t, errors.Join(c.Commit(log.Progress{Offset: 2}), c.Commit(log.Progress{Offset: 4}), s.Close()))
	files, name := readTree(t, dir), "__furrow_state-0/00000000000000000000.log"
	dir = files.with(name, flipped(files[name], int64(len(files[name])-2))).write(t)

	s, p = reopen(t, dir, log.Options{})
	appendMany(t, p, 1)
	for _, err := range []error{errOf(s.Groups()), errOf(must(s.Group("g")).Claim(p)), appendBoth(s, value("x"), p), p.TruncateAfter(0)} {
		wantErr(t, err, log.ErrCorrupt)
	}
	check(t, errors.Join(s.Close(), errOf(log.Repair(t.Context(), dir, log.RepairOptions{}))))
	s, p = reopen(t, dir, log.Options{})
	wantProgress(t, s, p, log.Progress{Offset: 2})
}

func TestWaitEndsWithTheCommitTheContextOrTheTopic(t *testing.T) {
	t.Parallel()
	onSimulatedDisk(t, func(t *testing.T, _ *simfs.Disk, _ string, s *log.Store) {
		p, g := s.Topics()[0].Partitions()[0], must(s.Group("g"))
		appendMany(t, p, 5)
		c, ended := claim(t, s, "g", p), make(chan error, 2)
		for _, offset := range []int64{log.Newest, 6} {
			go func() { ended <- g.Wait(t.Context(), p, offset) }()
		}
		check(t, c.Commit(log.Progress{Offset: 4}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantErr(t, g.Wait(ctx, p, 5), context.DeadlineExceeded)
		if len(ended) > 0 {
			t.Fatal("a wait has ended early")
		}
		check(t, errors.Join(c.Commit(log.Progress{Offset: 5}), <-ended, s.DeleteTopic("t")))
		wantErr(t, <-ended, log.ErrClosed)
	})
}
