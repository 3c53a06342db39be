package log_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func backUp(t *testing.T, s *log.Store, dir string) log.BackupReport {
	t.Helper()
	var done, total int64
	report, err := s.Backup(t.Context(), dir, log.BackupOptions{Progress: func(d, n int64) {
		if d < done || d > n {
			t.Errorf("progress went from %d to %d of %d", done, d, n)
		}
		done, total = d, n
	}})
	check(t, err)
	if done != total || done != report.Copied+report.Kept {
		t.Fatalf("progress ended at %d of %d, and the report is %+v", done, total, report)
	}
	return report
}

// backUpWhile calls meanwhile once, when the first bytes have been copied.
func backUpWhile(ctx context.Context, s *log.Store, dir string, meanwhile func()) error {
	once := sync.OnceFunc(meanwhile)
	return errOf(s.Backup(ctx, dir, log.BackupOptions{Progress: func(_, _ int64) { once() }}))
}

// describeStore returns all that a reader can learn from a store.
func describeStore(t *testing.T, s *log.Store) string {
	t.Helper()
	var text strings.Builder
	for _, topic := range s.Topics() {
		fmt.Fprintf(&text, "%s %+v\n", topic.Name(), topic.Config())
		for _, p := range topic.Partitions() {
			start, end := p.Bounds()
			fmt.Fprintln(&text, p.ID(), start, end, p.OpenTransactions())
			recs, err := drain(p.Records(log.Oldest))
			check(t, err)
			for _, r := range recs {
				fmt.Fprintf(&text, "%d %d %x %x\n", r.Offset, r.Time.UnixMilli(), r.Key, r.Value)
			}
			for _, g := range must(s.Groups()) {
				progress, _ := g.Progress(p)
				fmt.Fprintln(&text, g.Name(), progress)
			}
		}
	}
	return text.String()
}

// wantCopy verifies a copy, and opens it in both ways.
func wantCopy(t *testing.T, dir, want string) {
	t.Helper()
	check(t, errOf(log.Verify(t.Context(), dir, log.VerifyOptions{})))
	for _, readOnly := range []bool{true, false} {
		s := openStore(t, dir, log.Options{ReadOnly: readOnly})
		if got := describeStore(t, s); got != want {
			t.Fatalf("the copy (read-only: %t) holds\n%.2000s\nwant\n%.2000s", readOnly, got, want)
		}
		check(t, s.Close())
	}
}

func backupPartition(s *log.Store, topic string, cfg log.Config) *log.Partition {
	return must(s.EnsureTopic(topic, cfg)).Partitions()[0]
}

// sameSize appends batches that differ in nothing but a letter.
func sameSize(t *testing.T, p *log.Partition, letters string) {
	t.Helper()
	for _, letter := range []byte(letters) {
		check(t, errOf(p.Append(log.Record{Key: []byte{letter}, Value: bytes.Repeat([]byte{letter}, 200), Time: time.UnixMilli(1)})))
	}
}

func TestBackupIsConsistentBesideWriters(t *testing.T) {
	t.Parallel()
	s, dir := openStore(t, t.TempDir(), log.Options{}), t.TempDir()
	in := backupPartition(s, "in", log.Config{Sync: log.SyncManual, SegmentBytes: 2 << 10, RetainUntilConsumed: true})
	accounts := must(s.EnsureTopic("accounts", log.Config{Partitions: 3, Sync: log.SyncPeriodic, SegmentBytes: 8 << 10})).Partitions()
	pair := must(s.EnsureTopic("pair", log.Config{Partitions: 2, Sync: log.SyncManual, SegmentBytes: 128 << 10, Compact: true})).Partitions()
	claim := must(must(s.Group("bank")).Claim(in))[0]
	number := func(n int64) log.Record { return log.Record{Key: []byte("k"), Value: strconv.AppendInt(nil, n, 10)} }

	move := func(n int64) error {
		return errors.Join(errOf(in.Append(number(n))), s.Update(func(tx *log.Tx) error {
			return errors.Join(tx.Append(accounts[n%3], number(-n-1)), tx.Append(accounts[(n+1)%3], number(n+1)),
				tx.Consume(claim, log.OffsetRange{First: n, Next: n + 1}))
		}))
	}
	inTurn := func(n int64) error {
		return errors.Join(errOf(pair[0].Append(number(n))), errOf(pair[1].Append(number(n))))
	}
	var writers sync.WaitGroup
	defer writers.Wait()

	for round := range int64(10) {
		// Each backup begins once both writers have, and they have a fixed amount to do.
		var begun sync.WaitGroup
		for steps, step := range map[int64]func(int64) error{20: move, 3000: inTurn} {
			begun.Add(1)
			writers.Go(func() {
				var err error
				for i := int64(0); i < steps && err == nil; i++ {
					if err = step(round*steps + i); i == 0 {
						begun.Done()
					}
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		begun.Wait()
		backUp(t, s, dir)
		writers.Wait()
		check(t, errOf(log.Verify(t.Context(), dir, log.VerifyOptions{})))
		c := openStore(t, dir, log.Options{ReadOnly: round%2 == 0})
		var sum, entries int64
		for _, p := range must(c.Topic("accounts")).Partitions() {
			for _, r := range must(drain(p.Records(log.Oldest))) {
				sum, entries = sum+must(strconv.ParseInt(string(r.Value), 10, 64)), entries+1
			}
		}
		input := must(c.Topic("in")).Partitions()[0]
		consumed := must(must(c.Group("bank")).Progress(input)).Offset
		if start, end := input.Bounds(); sum != 0 || entries != 2*consumed || consumed < start || consumed > end || end > consumed+1 {
			t.Fatalf("%d entries add up to %d, with %d consumed of %d to %d", entries, sum, consumed, start, end)
		}
		var ends []int64
		for _, p := range must(c.Topic("pair")).Partitions() {
			_, end := p.Bounds()
			check(t, errOf(p.Get(end-1)))
			ends = append(ends, end)
		}
		if ends[0] != ends[1] && ends[0] != ends[1]+1 {
			t.Fatalf("partitions that are appended to in turn end at %v", ends)
		}
		check(t, c.Close())
	}
}

func TestBackupCopiesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	sweep(t)
	for _, segmentBytes := range []int64{0, 20 << 10} {
		home, dir, rng := t.TempDir(), filepath.Join(t.TempDir(), "not", "yet"), seeded.Rand(t)
		s, p := create(t, home, log.Config{Sync: log.SyncManual, SegmentBytes: segmentBytes, KeyIndex: true})
		var all []log.Record
		var before int64
		for round := range 6 {
			if round%3 == 2 {
				check(t, s.Close())
				s, p = reopen(t, home, log.Options{})
			}
			all = append(all, fill(t, p, rng, 30*min(round%5, 1))...)
			report := backUp(t, s, dir)
			found := must(log.Verify(t.Context(), dir, log.VerifyOptions{}))
			if want := (log.BackupReport{Copied: found.Bytes - before, Kept: before}); report != want || len(found.Notes) > 0 {
				t.Fatalf("round %d: got %+v, want %+v; notes: %v", round, report, want, found.Notes)
			}
			before = found.Bytes
			c, copied := reopen(t, dir, log.Options{})
			wantLookups(t, copied, all)
			check(t, c.Close())
		}
	}
}

func TestBackupDoesNotReadWhatItKeeps(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, root string) {
		home, dir := filepath.Join(root, "store"), filepath.Join(root, "copy")
		s, p := create(t, home, log.Config{SegmentBytes: 1000})
		sameSize(t, p, "abcdefg")
		backUp(t, s, dir)
		unread := func() {
			disk.Intercept(func(call simfs.Call) error {
				if call.Op == simfs.Read && strings.HasPrefix(call.Path, dir) && strings.HasSuffix(call.Path, ".log") {
					t.Errorf("read %s", call.Path)
				}
				return nil
			})
			defer disk.Intercept(nil)
			backUp(t, s, dir)
		}
		sameSize(t, p, "h")
		unread()
		check(t, s.Close())
		s, _ = reopen(t, home, log.Options{})
		backUp(t, s, dir)
		check(t, s.Close())
		s, _ = reopen(t, home, log.Options{})
		unread()
	})
}

func TestBackupFollowsEveryChange(t *testing.T) {
	t.Parallel()
	sweep(t)
	cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 1000}
	for name, change := range map[string]func(*testing.T, *log.Store, *log.Partition){
		"a cut and as many bytes again": func(t *testing.T, _ *log.Store, p *log.Partition) {
			check(t, p.TruncateAfter(1))
			sameSize(t, p, "xyxyx")
		},
		"a reset": func(t *testing.T, _ *log.Store, p *log.Partition) {
			check(t, p.Reset(0))
			sameSize(t, p, "xbabcde")
		},
		"a reset upwards":   func(t *testing.T, _ *log.Store, p *log.Partition) { check(t, p.Reset(100)) },
		"a start inside":    func(t *testing.T, _ *log.Store, p *log.Partition) { check(t, p.TruncateBefore(4)) },
		"a start at an end": func(t *testing.T, _ *log.Store, p *log.Partition) { check(t, p.TruncateBefore(log.Newest)) },
		"compaction": func(t *testing.T, s *log.Store, p *log.Partition) {
			backupPartition(s, "t", log.Config{Compact: true})
			check(t, p.Compact(t.Context()))
		},
		"a deleted topic": func(t *testing.T, s *log.Store, _ *log.Partition) { check(t, s.DeleteTopic("t")) },
		"a topic made again": func(t *testing.T, s *log.Store, _ *log.Partition) {
			check(t, s.DeleteTopic("t"))
			sameSize(t, backupPartition(s, "t", cfg), "xbabcde")
		},
		"added partitions": func(t *testing.T, s *log.Store, _ *log.Partition) {
			check(t, must(s.Topic("t")).AddPartitions(3))
			sameSize(t, must(s.Topic("t")).Partitions()[2], "x")
		},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", restart ", restart), func(t *testing.T) {
				home, dir := t.TempDir(), t.TempDir()
				s, p := create(t, home, cfg)
				sameSize(t, p, "ababcde")
				check(t, must(s.Group("g")).Reset(p, 5))
				backUp(t, s, dir)
				change(t, s, p)
				if restart {
					check(t, s.Close())
					s = openStore(t, home, log.Options{})
				}
				backUp(t, s, dir)
				wantCopy(t, dir, describeStore(t, s))
				if report := backUp(t, s, dir); report.Copied > 0 {
					t.Fatalf("with nothing new: %+v", report)
				}
				check(t, s.Close())
				starts := func(dir string) string {
					return string(readTree(t, dir)["log-start-offset-checkpoint"])
				}
				if got, want := starts(dir), starts(home); want != "" && got != want {
					t.Fatalf("Kafka's start offsets are %q, want %q", got, want)
				}
			})
		}
	}
}

func TestBackupPutsBackWhatTheCopyHasLost(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(t *testing.T, dir string){
		"a changed byte": func(t *testing.T, dir string) {
			path := partitionFiles(t, dir, ".log")[0]
			data := must(os.ReadFile(path))
			data[100]++
			check(t, os.WriteFile(path, data, 0o666))
			check(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour))) // whatever the clock's grain
		},
		"a segment":   func(t *testing.T, dir string) { check(t, os.Remove(partitionFiles(t, dir, ".log")[1])) },
		"a partition": func(t *testing.T, dir string) { check(t, os.RemoveAll(filepath.Join(dir, "t-0"))) },
		"the catalog": func(t *testing.T, dir string) { check(t, os.Remove(filepath.Join(dir, "furrow.json"))) },
		"its start": func(t *testing.T, dir string) {
			c, p := reopen(t, dir, log.Options{})
			check(t, errors.Join(p.TruncateBefore(log.Newest), c.Close()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, p := create(t, t.TempDir(), log.Config{SegmentBytes: 1000})
			sameSize(t, p, "abcdefg")
			dir := t.TempDir()
			backUp(t, s, dir)
			harm(t, dir)
			backUp(t, s, dir)
			wantCopy(t, dir, describeStore(t, s))
		})
	}
}

func TestBackupOfADamagedStoreKeepsTheGoodCopy(t *testing.T) {
	t.Parallel()
	for _, harm := range []func(path string) error{os.Remove, func(path string) error { return os.Truncate(path, 300) }} {
		for i := range 3 {
			home, dir := t.TempDir(), t.TempDir()
			s, p := create(t, home, log.Config{SegmentBytes: 1000})
			sameSize(t, p, "abcdefgh")
			backUp(t, s, dir)
			want := describeStore(t, s)
			check(t, errors.Join(s.Close(), harm(partitionFiles(t, home, ".log")[i])))
			s = openStore(t, home, log.Options{})
			wantErr(t, errOf(s.Backup(t.Context(), dir, log.BackupOptions{})), log.ErrCorrupt)
			wantCopy(t, dir, want)

			check(t, errors.Join(s.Close(), errOf(log.Repair(t.Context(), home, log.RepairOptions{}))))
			s = openStore(t, home, log.Options{})
			backUp(t, s, dir)
			wantCopy(t, dir, describeStore(t, s))
		}
	}
}

func TestBackupOverwritesNothingThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{})
	sameSize(t, p, "abc")
	check(t, must(s.Group("g")).Reset(p, 1))
	used := func(use func(*log.Store, *log.Partition) error) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			backUp(t, s, dir)
			c, p := reopen(t, dir, log.Options{})
			check(t, errors.Join(use(c, p), c.Close()))
		}
	}
	holding := func(name string, backedUp bool) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			if backedUp {
				backUp(t, s, dir)
			}
			path := filepath.Join(dir, name)
			check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte("mine"), 0o666)))
		}
	}
	for _, c := range []struct {
		says    string
		want    error
		prepare func(*testing.T, string)
	}{
		{"notes.txt", log.ErrConflict, holding("notes.txt", false)},
		{"notes.txt", log.ErrConflict, holding("notes.txt", true)},
		{"t-0/notes.txt", log.ErrConflict, holding("t-0/notes.txt", true)},
		{"photos-1/a.jpg", log.ErrConflict, holding("photos-1/a.jpg", true)},
		{"garbled", log.ErrCorrupt, holding("furrow.backup", true)},
		{"not a backup", log.ErrConflict, func(t *testing.T, dir string) { check(t, openStore(t, dir, log.Options{}).Close()) }},
		{"another store", log.ErrConflict, func(t *testing.T, dir string) { backUp(t, openStore(t, t.TempDir(), log.Options{}), dir) }},
		{"a writer", log.ErrLocked, func(t *testing.T, dir string) { backUp(t, s, dir); openStore(t, dir, log.Options{}) }},
		{"t-0 has taken appends", log.ErrConflict, used(func(_ *log.Store, p *log.Partition) error { return errOf(p.Append(value("x"))) })},
		{"t-0 has been truncated", log.ErrConflict, used(func(_ *log.Store, p *log.Partition) error {
			return errors.Join(p.TruncateAfter(1), errOf(p.Append(value("x"))))
		})},
		{"has committed", log.ErrConflict, used(func(c *log.Store, p *log.Partition) error { return must(c.Group("g")).Reset(p, 2) })},
		{"u-0 is new", log.ErrConflict, used(func(c *log.Store, _ *log.Partition) error { return errOf(c.EnsureTopic("u", log.Config{})) })},
		{"t-0 is new", log.ErrConflict, used(func(c *log.Store, _ *log.Partition) error {
			return errors.Join(c.DeleteTopic("t"), errOf(c.EnsureTopic("t", log.Config{})))
		})},
	} {
		t.Run(c.says, func(t *testing.T) {
			dir := t.TempDir()
			c.prepare(t, dir)
			before := readTree(t, dir)
			_, err := s.Backup(t.Context(), dir, log.BackupOptions{})
			wantErr(t, err, c.want)
			if !strings.Contains(err.Error(), c.says) {
				t.Fatalf("the message is %q", err)
			}
			wantTree(t, dir, before)
		})
	}
}

func TestBackupOfSeveralDisksIsOneDirectory(t *testing.T) {
	t.Parallel()
	home, extra, dir := t.TempDir(), t.TempDir(), t.TempDir()
	s := openStore(t, home, log.Options{Dirs: []string{extra}})
	for _, p := range must(s.EnsureTopic("t", log.Config{Partitions: 4})).Partitions() {
		sameSize(t, p, "ab")
	}
	if placed := must(filepath.Glob(filepath.Join(extra, "t-*"))); len(placed) == 0 {
		t.Fatal("no partition is on the extra disk")
	}
	own := []string{"", home, filepath.Join(home, "copy"), filepath.Join(extra, "a", "b")}
	if link := filepath.Join(t.TempDir(), "link"); os.Symlink(home, link) == nil {
		own = append(own, filepath.Join(link, "copy"))
	}
	for _, dir := range own {
		wantErr(t, errOf(s.Backup(t.Context(), dir, log.BackupOptions{})), log.ErrInvalid)
	}
	reader := openStore(t, home, log.Options{ReadOnly: true})
	wantErr(t, errOf(reader.Backup(t.Context(), dir, log.BackupOptions{})), log.ErrReadOnly)

	backUp(t, s, dir)
	want := describeStore(t, s)
	check(t, errors.Join(s.Close(), reader.Close(), os.RemoveAll(extra)))
	wantCopy(t, dir, want)
}

func TestBackupDoesNotCountAgainstMaxBytes(t *testing.T) {
	t.Parallel()
	s := openStore(t, t.TempDir(), log.Options{MaxBytes: 256 << 10})
	p := backupPartition(s, "t", log.Config{Sync: log.SyncManual})
	sameSize(t, p, strings.Repeat("a", 600))
	dir := t.TempDir()
	backUp(t, s, dir)
	wantCopy(t, dir, describeStore(t, s))
	sameSize(t, p, "b")
}

func TestBackupOfKafkasDirectories(t *testing.T) {
	t.Parallel()
	sweep(t)
	fixtureEach(t, "read", func(t *testing.T, c *fixtureCase) {
		s, dir := fixtureOpen(t, c.copy(t), false), t.TempDir()
		backUp(t, s, dir)
		for _, readOnly := range []bool{true, false} {
			copied := fixtureOpen(t, dir, readOnly)
			c.checkScans(t, c.partition(t, copied))
			c.checkTimestamps(t, c.partition(t, copied))
			check(t, copied.Close())
		}
		if report := backUp(t, s, dir); report.Copied > 0 {
			t.Fatalf("with nothing new: %+v", report)
		}
	})
}

func TestBackupHasTheProducersOfItsMoment(t *testing.T) {
	t.Parallel()
	for _, newStart := range []int64{0, 7, log.Newest} {
		s, p := create(t, t.TempDir(), log.Config{SegmentBytes: 200})
		sameSize(t, backupPartition(s, "a", log.Config{}), "a")
		once := func(p *log.Partition, producer, sequence int64) int64 {
			t.Helper()
			first, err := p.AppendOnce(producer, sequence, value("x"))
			check(t, err)
			return first
		}
		once(p, 1, 0)
		for sequence := range int64(9) {
			once(p, 2, sequence)
		}
		check(t, p.TruncateBefore(2))
		dir := t.TempDir()
		check(t, backUpWhile(t.Context(), s, dir, func() {
			once(p, 1, 1)
			once(p, 2, 9)
			check(t, p.TruncateBefore(newStart))
		}))
		check(t, errOf(log.Verify(t.Context(), dir, log.VerifyOptions{})))
		_, copied := reopen(t, dir, log.Options{})
		if start, end := copied.Bounds(); start != 2 || end != 10 {
			t.Fatalf("with the start moved to %d, the copy has %d to %d", newStart, start, end)
		}
		if got := [...]int64{once(copied, 1, 0), once(copied, 2, 8), once(copied, 2, 9), once(copied, 1, 1)}; got != [...]int64{0, 9, 10, 11} {
			t.Fatalf("two repeats and two new appends got %v", got)
		}
	}
}

func TestBackupKeepsArrivalTimes(t *testing.T) {
	t.Parallel()
	for _, sealed := range []bool{true, false} {
		upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, root string) {
			home, dir := filepath.Join(root, "store"), filepath.Join(root, "copy")
			s, p := create(t, home, log.Config{SegmentBytes: 1000, RetainAge: 10 * time.Hour})
			sameSize(t, p, "abc")
			upkeepPass(2 * time.Hour)
			sameSize(t, p, "d")
			if !sealed {
				check(t, s.Close())
				for name := range disk.Files(filepath.Join(home, "t-0")) {
					if strings.HasSuffix(name, ".seal") {
						check(t, disk.Remove(filepath.Join(home, "t-0", name)))
					}
				}
				s = openStore(t, home, log.Options{})
			}
			upkeepPass(6 * time.Hour)
			backUp(t, s, dir)
			_, copied := reopen(t, dir, log.Options{})
			if at, err := copied.OffsetAt(time.UnixMilli(1)); at != 0 || err != nil {
				t.Fatalf("the first record is found at %d, %v", at, err)
			}
			for _, start := range []int64{0, 3, 4} {
				check(t, errOf(drain(copied.Backward(log.Newest, log.ReadOptions{}))))
				upkeepPass(time.Hour)
				upkeepBounds(t, copied, start, 4)
				upkeepPass(time.Hour)
			}
		})
	}
}

func TestBackupHoldsOffRetentionAndCompaction(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, root string) {
		s, dir := openStore(t, filepath.Join(root, "store"), log.Options{}), filepath.Join(root, "copy")
		sameSize(t, backupPartition(s, "a", log.Config{}), "a")
		keys := backupPartition(s, "keys", log.Config{Compact: true})
		short := backupPartition(s, "short", log.Config{SegmentBytes: 1000, RetainBytes: 1000})
		sameSize(t, keys, "ab")
		sameSize(t, short, "abc")
		want, compacted := describeStore(t, s), make(chan error, 1)
		check(t, backUpWhile(t.Context(), s, dir, func() {
			sameSize(t, keys, "ab")
			sameSize(t, short, "defg")
			go func() { compacted <- keys.Compact(t.Context()) }()
			upkeepPass(time.Minute)
		}))
		wantCopy(t, dir, want)
		check(t, <-compacted)
		upkeepPass(time.Minute)
		wantOffsets(t, must(drain(keys.Records(log.Oldest))), 2, 3)
		upkeepBounds(t, short, 6, 7)

		// A compaction that waits for the backup gives way to a cut, and to Close.
		sameSize(t, keys, "aba")
		check(t, backUpWhile(t.Context(), s, dir, func() {
			go func() { compacted <- keys.Compact(t.Context()) }()
			synctest.Wait()
			check(t, keys.TruncateAfter(5))
		}))
		check(t, <-compacted)
		sameSize(t, keys, "ab")
		wantErr(t, backUpWhile(t.Context(), s, dir, func() {
			go func() { compacted <- keys.Compact(t.Context()) }()
			synctest.Wait()
			check(t, s.Close())
		}), log.ErrClosed)
		wantErr(t, <-compacted, log.ErrClosed)
	})
}

func TestBackupHasWhatIsTruncatedAfterItsMoment(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, root string) {
		s, dir := openStore(t, filepath.Join(root, "store"), log.Options{}), filepath.Join(root, "copy")
		sameSize(t, backupPartition(s, "a", log.Config{}), "a")
		jobs := backupPartition(s, "jobs", log.Config{SegmentBytes: 1000})
		sameSize(t, jobs, "abcdefg")
		want := describeStore(t, s)
		check(t, backUpWhile(t.Context(), s, dir, func() {
			check(t, jobs.TruncateBefore(log.Newest))
			upkeepPass(time.Minute)
			upkeepBounds(t, jobs, 7, 7)
		}))
		wantCopy(t, dir, want)
		upkeepPass(time.Minute)
		for _, p := range s.Stats().Partitions {
			if p.Topic == "jobs" && (p.Segments != 1 || p.Bytes != 0) {
				t.Fatalf("after the backup, %d bytes are left in %d segments", p.Bytes, p.Segments)
			}
		}
	})
}

func TestBackupHasTransactionsWhoseMarkersAreOwed(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{Plain: true}, func(t *testing.T, disk *simfs.Disk, root string) {
		home, dir := filepath.Join(root, "store"), filepath.Join(root, "copy")
		s, p := create(t, home, log.Config{})
		writes := 0
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write && call.Path == filepath.Join(home, logFile(0)) {
				writes++
				if writes > 1 {
					return simfs.ErrNoSpace
				}
			}
			return nil
		})
		check(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, value("x")) }))
		for range 2 {
			backUp(t, s, dir)
			for end, readOnly := range []bool{true, false} {
				c, copied := reopen(t, dir, log.Options{ReadOnly: readOnly})
				wantOffsets(t, must(drain(copied.Records(log.Oldest))), 0)
				upkeepBounds(t, copied, 0, int64(end)+1)
				check(t, c.Close())
			}
		}
		disk.Intercept(nil)
	})
}

func TestBackupLeavesOutUnfinishedChangesToTopics(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, root string) {
		s, p := create(t, filepath.Join(root, "store"), log.Config{})
		sameSize(t, p, "ab")
		check(t, must(s.Group("g")).Reset(backupPartition(s, "gone", log.Config{}), 0))
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Mkdir || call.Op == simfs.Remove {
				return simfs.ErrIO
			}
			return nil
		})
		wantErr(t, must(s.Topic("t")).AddPartitions(2), simfs.ErrIO)
		wantErr(t, errOf(s.EnsureTopic("new", log.Config{})), simfs.ErrIO)
		wantErr(t, s.DeleteTopic("gone"), simfs.ErrIO)
		disk.Intercept(nil)
		for range 2 {
			backUp(t, s, filepath.Join(root, "copy"))
			wantCopy(t, filepath.Join(root, "copy"), describeStore(t, s))
		}
	})
}

func TestBackupStartsOverAfterACutOrADeletion(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{})
	sameSize(t, backupPartition(s, "a", log.Config{}), "a")
	sameSize(t, backupPartition(s, "u", log.Config{}), "a")
	sameSize(t, p, "abc")
	dir := t.TempDir()
	for _, meanwhile := range []func(){
		func() { check(t, p.TruncateAfter(0)); sameSize(t, p, "xy") },
		func() { check(t, s.DeleteTopic("u")) },
	} {
		check(t, backUpWhile(t.Context(), s, dir, meanwhile))
		wantCopy(t, dir, describeStore(t, s))
	}
	want, resets := describeStore(t, s), int64(0)
	_, err := s.Backup(t.Context(), dir, log.BackupOptions{Progress: func(_, _ int64) { resets++; check(t, p.Reset(resets)) }})
	wantErr(t, err, log.ErrConflict)
	wantCopy(t, dir, want)
}

func TestBackupEndsWithItsContextOrItsStore(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{SegmentBytes: 1000})
	sameSize(t, p, "abcd")
	dir := t.TempDir()
	cancelled := func() {
		ctx, cancel := context.WithCancel(t.Context())
		wantErr(t, backUpWhile(ctx, s, dir, cancel), context.Canceled)
	}
	cancelled()
	for _, readOnly := range []bool{true, false} {
		wantErr(t, errOf(log.Open(dir, log.Options{ReadOnly: readOnly})), log.ErrCorrupt)
	}
	wantErr(t, errOf(log.Verify(t.Context(), dir, log.VerifyOptions{})), log.ErrCorrupt)
	wantErr(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})), log.ErrCorrupt)

	backUp(t, s, dir)
	want, files := describeStore(t, s), readTree(t, dir)
	sameSize(t, p, "e")
	cancelled()
	wantTree(t, dir, files)
	wantErr(t, backUpWhile(t.Context(), s, dir, func() { check(t, s.Close()) }), log.ErrClosed)
	wantErr(t, errOf(s.Backup(t.Context(), dir, log.BackupOptions{})), log.ErrClosed)
	wantCopy(t, dir, want)
}

func TestTwoBackupsAtOnce(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{SegmentBytes: 1000})
	sameSize(t, p, "abcd")
	first, second, want := t.TempDir(), t.TempDir(), describeStore(t, s)
	check(t, backUpWhile(t.Context(), s, first, func() {
		sameSize(t, p, "efg")
		wantErr(t, errOf(s.Backup(t.Context(), first, log.BackupOptions{})), log.ErrLocked)
		wantErr(t, errOf(log.Open(first, log.Options{})), log.ErrLocked)
		backUp(t, s, second)
	}))
	wantCopy(t, first, want)
	wantCopy(t, second, describeStore(t, s))
}
