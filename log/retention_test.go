package log_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/logtest"
)

// upkeepDisk runs test on a simulated disk and a simulated clock.
func upkeepDisk(t *testing.T, traits simfs.Traits, test func(t *testing.T, disk *simfs.Disk, dir string)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(traits, 0)
		dir, unmount := disk.Mount()
		t.Cleanup(unmount)
		test(t, disk, dir)
		check(t, disk.Misuse())
	})
}

func upkeepCreate(t *testing.T, dir string, opts log.Options, cfg log.Config) (*log.Store, *log.Partition) {
	t.Helper()
	s := openStore(t, dir, opts)
	topic, err := s.EnsureTopic("t", cfg)
	check(t, err)
	return s, topic.Partitions()[0]
}

// upkeepPass moves the simulated clock, and lets the background finish.
func upkeepPass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// upkeepBatch is the size of the batch that holds one upkeepRecord.
const upkeepBatch = 1000

func upkeepRecord(n int64) log.Record {
	return log.Record{Time: time.UnixMilli(n + 1), Value: bytes.Repeat([]byte{byte(n)}, upkeepBatch-70)}
}

// upkeepAppend appends n batches whose content follows from their offsets.
func upkeepAppend(t *testing.T, p *log.Partition, n int) (stored []log.Record) {
	t.Helper()
	for range n {
		_, end := p.Bounds()
		stored = append(stored, appendAll(t, p, upkeepRecord(end))...)
	}
	return stored
}

func upkeepBounds(t *testing.T, p *log.Partition, start, end int64) {
	t.Helper()
	if gotStart, gotEnd := p.Bounds(); gotStart != start || gotEnd != end {
		t.Fatalf("the bounds are [%d, %d), want [%d, %d)", gotStart, gotEnd, start, end)
	}
}

func upkeepWantLogs(t *testing.T, disk *simfs.Disk, dir string, want int) {
	t.Helper()
	var logs []string
	for _, e := range must(disk.List(filepath.Join(dir, "t-0"))) {
		if strings.HasSuffix(e.Name, ".log") {
			logs = append(logs, e.Name)
		}
	}
	if len(logs) != want {
		t.Fatalf("the log files are %q, want %d", logs, want)
	}
}

// upkeepFailUnlinks has the disk refuse to delete log files until mend is called.
func upkeepFailUnlinks(disk *simfs.Disk) (mend func()) {
	var mended atomic.Bool
	disk.Intercept(func(c simfs.Call) error {
		if c.Op == simfs.Remove && strings.HasSuffix(c.Path, ".log") && !mended.Load() {
			return simfs.ErrIO
		}
		return nil
	})
	return func() { mended.Store(true) }
}

func TestRetentionGoesByArrival(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		for _, restart := range []bool{false, true} {
			upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
				s, p := create(t, dir, log.Config{Sync: mode, SegmentBytes: 64 << 10, RetainAge: time.Hour})
				old := appendAll(t, p, log.Record{Time: time.UnixMilli(1)}, log.Record{Time: time.UnixMilli(7_258_118_400_000)})
				upkeepPass(30 * time.Minute)
				young := upkeepAppend(t, p, 1)
				upkeepPass(5 * time.Minute)
				if restart {
					check(t, s.Close())
					s, p = reopen(t, dir, log.Options{})
				}
				upkeepPass(25*time.Minute - time.Second)
				wantLog(t, p, append(old, young...))
				upkeepPass(2 * time.Second)
				wantLog(t, p, young)
				upkeepPass(30*time.Minute - 2*time.Second)
				wantLog(t, p, young)
				upkeepPass(2 * time.Second)
				upkeepBounds(t, p, 3, 3)
				upkeepWantLogs(t, disk, dir, 1)
				if got := s.Stats().Partitions[0]; got.Expired != 3 || got.Bytes != 0 {
					t.Fatalf("%+v", got)
				}
				upkeepAppend(t, p, 1)
				upkeepPass(time.Hour + time.Second)
				upkeepBounds(t, p, 4, 4)
			})
		}
	}
}

func TestRetentionTakesAnIdleActiveSegment(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		upkeepDisk(t, simfs.Traits{Plain: true}, func(t *testing.T, _ *simfs.Disk, dir string) {
			s, p := create(t, dir, log.Config{Sync: mode, RetainAge: time.Hour, SegmentAge: 100 * time.Hour})
			upkeepAppend(t, p, 100)
			upkeepPass(time.Hour - time.Second)
			upkeepBounds(t, p, 0, 100)
			upkeepPass(2 * time.Second)
			upkeepBounds(t, p, 100, 100)
			upkeepAppend(t, p, 1)
			check(t, s.Close())
			upkeepPass(2 * time.Hour)
			_, p = reopen(t, dir, log.Options{})
			upkeepPass(5 * time.Second) // the program's time to change the settings
			upkeepBounds(t, p, 101, 101)
		})
	}
}

func TestRetentionBySize(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
			_, p := create(t, dir, log.Config{Sync: mode, SegmentBytes: 4 * upkeepBatch, RetainBytes: 10 * upkeepBatch})
			all := upkeepAppend(t, p, 41)
			upkeepPass(2 * time.Second)
			wantLog(t, p, all[32:])
			upkeepWantLogs(t, disk, dir, 3)
			wantErr(t, errOf(p.Get(31)), log.ErrOutOfRange)

			all = append(all, upkeepAppend(t, p, 2)...) // over the limit, with no roll
			upkeepPass(2 * time.Second)
			wantLog(t, p, all[36:])

			huge := appendAll(t, p, log.Record{Time: time.UnixMilli(1), Value: make([]byte, 20*upkeepBatch)})
			upkeepPass(2 * time.Second)
			wantLog(t, p, huge)
		})
	}
}

func TestRetentionRollsByAgeAcrossAReopen(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, p := create(t, dir, log.Config{SegmentAge: time.Hour})
		upkeepPass(3 * time.Hour)
		all := upkeepAppend(t, p, 1)
		upkeepPass(40 * time.Minute)
		all = append(all, upkeepAppend(t, p, 1)...)
		check(t, s.Close())
		_, p = reopen(t, dir, log.Options{})
		upkeepPass(20*time.Minute - time.Second)
		upkeepWantLogs(t, disk, dir, 1)
		upkeepPass(2 * time.Second)
		upkeepWantLogs(t, disk, dir, 2)
		upkeepPass(10 * time.Hour)
		upkeepWantLogs(t, disk, dir, 2)
		wantLog(t, p, all)
	})
}

func TestRetentionReportsAndRetriesAFailedUnlink(t *testing.T) {
	t.Parallel()
	for _, limit := range []int64{0, upkeepBatch} {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
			var said messages
			s, p := upkeepCreate(t, dir, log.Options{Logger: said.logger()}, log.Config{SegmentBytes: upkeepBatch, RetainBytes: limit})
			mend := upkeepFailUnlinks(disk)
			all := upkeepAppend(t, p, 4)
			if limit == 0 {
				check(t, p.TruncateBefore(3))
			}
			upkeepPass(10 * time.Second)
			wantLog(t, p, all[3:])
			upkeepWantLogs(t, disk, dir, 4)
			for _, report := range []string{said.String(), s.Stats().Partitions[0].UpkeepError} {
				if !strings.Contains(report, simfs.ErrIO.Error()) {
					t.Fatalf("the report is %q", report)
				}
			}
			mend()
			upkeepPass(time.Minute)
			upkeepWantLogs(t, disk, dir, 1)
			if got := s.Stats().Partitions[0].UpkeepError; got != "" {
				t.Fatal(got)
			}
		})
	}
}

func TestRetentionAndTruncationWhereOpenFilesCannotBeRemoved(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		upkeepDisk(t, simfs.Traits{LikeWindows: true}, func(t *testing.T, disk *simfs.Disk, dir string) {
			s, p := create(t, dir, log.Config{Sync: mode, SegmentBytes: 4 * upkeepBatch, RetainAge: time.Hour})
			all := upkeepAppend(t, p, 20)
			wantLookups(t, p, all)

			// A copy that is stuck in its writer spans both cuts.
			from, to := io.Pipe()
			go func() { to.CloseWithError(errOf(p.CopyTo(to, 0, 1))) }()
			synctest.Wait()
			check(t, p.TruncateBefore(5))
			check(t, p.TruncateAfter(13))
			if got := must(io.ReadAll(from)); !bytes.Contains(got, all[0].Value) {
				t.Fatalf("copied %x", got)
			}
			upkeepPass(time.Minute)
			wantLog(t, p, all[5:14])
			upkeepWantLogs(t, disk, dir, 4)
			check(t, p.Reset(2))
			wantLookups(t, p, upkeepAppend(t, p, 9))
			upkeepPass(62 * time.Minute)
			upkeepBounds(t, p, 11, 11)
			upkeepWantLogs(t, disk, dir, 1)
			check(t, s.DeleteTopic("t"))
		})
	}
}

func TestRetentionLeavesACopyToASlowSocketIntact(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual, SegmentBytes: 256 << 10})
	rng := seeded.Rand(t)
	for range 64 {
		appendAll(t, p, log.Record{Value: seeded.Bytes(rng, 15<<10)})
	}
	var want bytes.Buffer
	check(t, errOf(p.CopyTo(&want, 0, 1<<30)))

	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { _ = listener.Close() }()
	sender := must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
	receiver := must(listener.AcceptTCP())
	defer func() { _ = receiver.Close() }()
	check(t, sender.SetWriteBuffer(32<<10))
	var next int64
	done := make(chan error, 1)
	go func() {
		var err error
		next, err = p.CopyTo(sender, 0, 1<<30)
		done <- errors.Join(err, sender.Close())
	}()
	got := must(io.ReadAll(io.LimitReader(receiver, 100)))
	check(t, p.TruncateBefore(log.Newest))
	upkeepAppend(t, p, 300)
	got = append(got, must(io.ReadAll(receiver))...)
	if err := <-done; err != nil {
		wantErr(t, err, log.ErrOutOfRange)
	}
	if next == 0 || len(got) != int(next)*want.Len()/64 || !bytes.HasPrefix(want.Bytes(), got) {
		t.Fatalf("%d bytes up to offset %d differ from the log's", len(got), next)
	}
}

func TestRetentionLeavesKeptRecordsValid(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{Sync: log.SyncManual, SegmentBytes: 64 << 10})
	want := upkeepAppend(t, p, 200)
	scanned, got := must(drain(p.Records(0))), must(p.Get(7))
	check(t, p.TruncateBefore(100))
	check(t, p.Reset(0))
	fill(t, p, seeded.Rand(t), 50)
	check(t, s.Close())
	wantRecords(t, append(scanned, got), append(want, want[7]))
}

// Each bubble's clock starts at the same instant, so the second is a year behind
// where the first ended.
func TestRetentionCountsAnewWhenTheClockIsSetBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(365 * 24 * time.Hour)
		s, p := create(t, dir, log.Config{RetainAge: time.Hour})
		appendAll(t, p, value("x"))
		check(t, s.Close())
	})
	synctest.Test(t, func(t *testing.T) {
		_, p := reopen(t, dir, log.Options{})
		for _, want := range []int64{0, 1} { // after 40 minutes, and after 80
			time.Sleep(40 * time.Minute)
			synctest.Wait()
			if start, _ := p.Bounds(); start != want {
				t.Fatalf("the log starts at %d, want %d", start, want)
			}
		}
	})
}

func TestAMovingStartHidesNoLaterRecordFromABackwardRead(t *testing.T) {
	t.Parallel()
	const records = 600
	disk := logtest.NewDisk()
	defer disk.Close()
	p := must(must(disk.Open(log.Options{})).EnsureTopic("t", log.Config{})).Partitions()[0]
	for range records {
		must(p.Append(log.Record{Key: []byte("old")}))
	}
	must(p.Append(log.Record{Key: []byte("kept")}))
	removed := make(chan error, 1)
	go func() {
		var err error
		for start := int64(1); start <= records && err == nil; start++ {
			err = p.TruncateBefore(start)
		}
		removed <- err
	}()
	for len(removed) == 0 {
		for _, err := range p.Backward(log.Newest, log.ReadOptions{}) {
			check(t, err)
			break
		}
		check(t, errOf(p.Latest([]byte("kept"))))
	}
	check(t, <-removed)
}
