package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log"
)

// shelf is a set of directories, each with as much free space as a test says.
type shelf struct {
	vfs.FS
	top  string
	dirs []string // the main one first
	free []int64
}

func newShelf(t *testing.T, free ...int64) *shelf {
	s := &shelf{FS: spyOn(t, t.TempDir(), nil), top: t.TempDir(), free: free}
	for i := range free {
		s.dirs = append(s.dirs, filepath.Join(s.top, fmt.Sprint("disk", i)))
	}
	t.Cleanup(vfs.Mount(s.top, s))
	return s
}

func (s *shelf) Free(dir string) (int64, error) {
	return s.free[max(slices.Index(s.dirs, dir), 0)], nil
}

func (s *shelf) options() log.Options { return log.Options{Dirs: s.dirs[1:], Logger: quiet} }

func (s *shelf) open(t *testing.T) *log.Store { return openStore(t, s.dirs[0], s.options()) }

// wantSpread checks how many of a topic's partitions each directory holds.
func (s *shelf) wantSpread(t *testing.T, topic string, want ...int) {
	t.Helper()
	var got []int
	for _, dir := range s.dirs {
		got = append(got, len(must(filepath.Glob(filepath.Join(dir, topic+"-*")))))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the disks hold %v partitions of %s, want %v", got, topic, want)
	}
}

// labelPartitions gives each empty partition a record with its own name.
func labelPartitions(t *testing.T, topic *log.Topic) {
	t.Helper()
	for _, p := range topic.Partitions() {
		if _, end := p.Bounds(); end == 0 {
			check(t, errOf(p.Append(value(fmt.Sprint(topic.Name(), "-", p.ID())))))
		}
	}
}

func wantLabelled(t *testing.T, s *log.Store, name string, partitions int) {
	t.Helper()
	topic, err := s.Topic(name)
	check(t, err)
	if len(topic.Partitions()) != partitions || topic.Config().Partitions != partitions {
		t.Fatalf("%s has %d partitions and the count %d, want %d", name, len(topic.Partitions()), topic.Config().Partitions, partitions)
	}
	for _, p := range topic.Partitions() {
		if got, err := p.Get(0); err != nil || string(got.Value) != fmt.Sprint(name, "-", p.ID()) {
			t.Fatalf("%s-%d holds %q, %v", name, p.ID(), got.Value, err)
		}
	}
}

// twoDisks is a closed store with t-0 and t-2 in its main directory, and t-1 and
// t-3 in the other.
func twoDisks(t *testing.T) *shelf {
	sh := newShelf(t, 1<<30, 1<<30)
	s := sh.open(t)
	labelPartitions(t, must(s.EnsureTopic("t", log.Config{Partitions: 4})))
	check(t, s.Close())
	sh.wantSpread(t, "t", 2, 2)
	return sh
}

// wantWhole reads twoDisks' topic through both kinds of Open.
func (s *shelf) wantWhole(t *testing.T, dirs ...string) {
	t.Helper()
	for _, readOnly := range []bool{true, false} {
		store := openStore(t, s.dirs[0], log.Options{Dirs: dirs, ReadOnly: readOnly})
		wantLabelled(t, store, "t", 4)
		check(t, store.Close())
	}
	if report := must(log.Verify(t.Context(), s.dirs[0], log.VerifyOptions{})); report.Records < 4 {
		t.Fatalf("%+v", report)
	}
}

func wantMention(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	wantErr(t, err, kind)
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q does not mention %q", err, word)
		}
	}
}

func TestASmallDiskIsNotOverfilled(t *testing.T) {
	t.Parallel()
	sh := newShelf(t, 25<<30, 400<<30)
	s := sh.open(t)
	must(s.EnsureTopic("bounded", log.Config{Partitions: 15, RetainBytes: 10 << 30}))
	sh.wantSpread(t, "bounded", 2, 13)

	// What the first topic will grow into is taken, though it is still free.
	check(t, s.Close())
	must(sh.open(t).EnsureTopic("more", log.Config{Partitions: 10, RetainBytes: 6 << 30}))
	sh.wantSpread(t, "more", 0, 10)
}

func TestALargeDiskIsNotOverloaded(t *testing.T) {
	t.Parallel()
	sh := newShelf(t, 100<<30, 900<<30)
	s := sh.open(t)
	first := must(s.EnsureTopic("first", log.Config{Partitions: 8}))
	sh.wantSpread(t, "first", 2, 6)

	for _, p := range first.Partitions() {
		if must(vfs.Exists(vfs.Host, filepath.Join(sh.dirs[1], fmt.Sprint("first-", p.ID())))) {
			check(t, errOf(p.Append(log.Record{Value: make([]byte, 200<<10)})))
		}
	}
	must(s.EnsureTopic("second", log.Config{Partitions: 2}))
	sh.wantSpread(t, "second", 2, 0) // idle, the large disk would take both
}

func TestDisksAreRemembered(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	before := readTree(t, sh.top)
	sh.wantWhole(t)
	sh.wantWhole(t, sh.dirs[1], sh.dirs[0], sh.dirs[1]+"/")
	wantTreeButOwner(t, sh.top, before)

	s := openStore(t, sh.dirs[0], log.Options{})
	wantErr(t, errOf(vfs.Host.Lock(filepath.Join(sh.dirs[1], ".lock"))), log.ErrLocked)
	must(s.EnsureTopic("u", log.Config{Partitions: 2}))
	sh.wantSpread(t, "u", 2, 0)
	check(t, s.DeleteTopic("t"))
	sh.wantSpread(t, "t", 0, 0)
	check(t, s.Close())

	lock := must(vfs.Host.Lock(filepath.Join(sh.dirs[1], ".lock")))
	wantErr(t, errOf(log.Open(sh.dirs[0], log.Options{})), log.ErrLocked)
	wantErr(t, errOf(log.Repair(t.Context(), sh.dirs[0], log.RepairOptions{})), log.ErrLocked)
	check(t, lock.Close())
	if open := sh.FS.(*spy).stillOpen(); len(open) > 0 {
		t.Fatalf("still open: %v", open)
	}
}

func TestAMissingDiskIsAnError(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(t *testing.T, path, away string){
		"nothing":              func(*testing.T, string, string) {},
		"an empty mount point": func(t *testing.T, path, _ string) { check(t, os.Mkdir(path, 0o777)) },
		"another store's disk": func(t *testing.T, path, _ string) { check(t, os.Rename(twoDisks(t).dirs[1], path)) },
		"another store":        func(t *testing.T, path, _ string) { check(t, os.Rename(twoDisks(t).dirs[0], path)) },
		"half of it": func(t *testing.T, path, away string) {
			check(t, os.CopyFS(filepath.Join(path, "t-1"), os.DirFS(filepath.Join(away, "t-1"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			sh := twoDisks(t)
			main, path, away := sh.dirs[0], sh.dirs[1], filepath.Join(sh.top, "away")
			check(t, os.Rename(path, away))
			leave(t, path, away)
			before := readTree(t, sh.top)
			for _, opts := range []log.Options{{}, {ReadOnly: true}, sh.options()} {
				wantMention(t, errOf(log.Open(main, opts)), log.ErrCorrupt, path, "t-1, t-3")
			}
			for _, dryRun := range []bool{true, false} {
				wantMention(t, errOf(log.Repair(t.Context(), main, log.RepairOptions{DryRun: dryRun})), log.ErrCorrupt, path, "t-1, t-3")
			}
			report, err := log.Verify(t.Context(), main, log.VerifyOptions{})
			wantMention(t, err, log.ErrCorrupt, path)
			if d := report.Damage; len(d) != 2 || d[0].Partition != 1 || d[1].Partition != 3 || report.Records != 2 {
				t.Fatalf("%+v", report)
			}
			wantTree(t, sh.top, before)

			sh.wantWhole(t, away)
			sh.wantWhole(t)
		})
	}
}

func TestDisksMayChangePlaces(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	away := filepath.Join(sh.top, "away")
	check(t, errors.Join(os.Rename(sh.dirs[0], away), os.Rename(sh.dirs[1], sh.dirs[0]), os.Rename(away, sh.dirs[1])))
	slices.Reverse(sh.dirs)
	sh.wantWhole(t, sh.dirs[1])
}

func TestAMissingMainDiskIsAnError(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	check(t, os.RemoveAll(sh.dirs[0]))
	before := readTree(t, sh.dirs[1])
	wantMention(t, errOf(log.Open(sh.dirs[0], sh.options())), log.ErrInvalid, sh.dirs[0], "mounted")
	wantTree(t, sh.dirs[1], before)
}

func TestAMissingDiskThatHoldsNothingIsNoError(t *testing.T) {
	t.Parallel()
	sh := newShelf(t, 1<<30, 1<<30)
	away := filepath.Join(sh.top, "away")
	check(t, sh.open(t).Close())
	check(t, os.Rename(sh.dirs[1], away))
	check(t, openStore(t, sh.dirs[0], log.Options{}).Close())
	must(log.Verify(t.Context(), sh.dirs[0], log.VerifyOptions{}))

	check(t, os.WriteFile(sh.dirs[1], nil, 0o600)) // no directory can be made there
	check(t, sh.open(t).Close())
	check(t, os.Remove(sh.dirs[1]))

	s := sh.open(t)
	labelPartitions(t, must(s.EnsureTopic("t", log.Config{Partitions: 4})))
	check(t, s.Close())
	sh.wantSpread(t, "t", 2, 2)

	// The old disk comes back, and hides what was put in its place.
	check(t, errors.Join(os.RemoveAll(sh.dirs[1]), os.Rename(away, sh.dirs[1])))
	wantMention(t, errOf(log.Repair(t.Context(), sh.dirs[0], log.RepairOptions{})), log.ErrCorrupt, "t-1, t-3")
}

func TestADeadDiskIsGivenUpOnlyByHand(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	_, rest, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(sh.dirs[0], "furrow.json")))), `"store": "`)
	store := rest[:22]
	_, rest, _ = strings.Cut(rest, `"id": "`)
	check(t, errors.Join(os.RemoveAll(sh.dirs[1]), os.Mkdir(sh.dirs[1], 0o777)))
	check(t, os.WriteFile(filepath.Join(sh.dirs[1], "furrow.disk"), fmt.Appendf(nil, `{"store":%q,"disk":%q}`, store, rest[:22]), 0o600))

	if report := must(log.Repair(t.Context(), sh.dirs[0], log.RepairOptions{})); len(report.Damage) != 2 {
		t.Fatalf("%+v", report)
	}
	sh.wantSpread(t, "t", 2, 2)
	for i, p := range sh.open(t).Topics()[0].Partitions() {
		if _, end := p.Bounds(); end != int64(1-i%2) {
			t.Fatalf("t-%d ends at %d", i, end)
		}
	}
}

func TestAnOlderOrLostListOfDisksLosesNothing(t *testing.T) {
	t.Parallel()
	sh := newShelf(t, 1<<30, 1<<30)
	catalogPath := filepath.Join(sh.dirs[0], "furrow.json")
	copies := map[string][]byte{"missing": nil}
	keep := func(name string) { copies[name] = must(os.ReadFile(catalogPath)) }
	check(t, openStore(t, sh.dirs[0], log.Options{}).Close())
	keep("before the disk")
	s := sh.open(t)
	keep("before the topic")
	must(s.EnsureTopic("other", log.Config{}))
	must(s.EnsureTopic("t", log.Config{Partitions: 2}))
	check(t, errors.Join(s.DeleteTopic("other"), s.DeleteTopic("t")))
	topic := must(s.EnsureTopic("t", log.Config{Partitions: 2}))
	keep("before the growth")
	check(t, topic.AddPartitions(2))
	labelPartitions(t, topic)
	check(t, s.Close())
	whole := readTree(t, sh.top)
	restore := func(t *testing.T, name string, data []byte) {
		check(t, os.RemoveAll(sh.top))
		check(t, os.CopyFS(sh.top, os.DirFS(whole.with(name, data).write(t))))
	}

	for name, data := range copies {
		t.Run("furrow.json "+name, func(t *testing.T) {
			restore(t, "disk0/furrow.json", data)
			sh.wantWhole(t)
			sh.wantSpread(t, "t", 2, 2)
		})
	}
	for _, name := range []string{"disk0/furrow.disk", "disk1/furrow.disk"} {
		for _, data := range [][]byte{nil, {}, []byte("garbled")} {
			restore(t, name, data)
			sh.wantWhole(t)
			wantTreeButOwner(t, sh.top, whole)
		}
	}

	restore(t, "disk0/furrow.json", bytes.Replace(whole["disk0/furrow.json"], []byte("disk1"), []byte("disk7"), 1))
	wantMention(t, errOf(log.Open(sh.dirs[0], log.Options{})), log.ErrCorrupt, "checksum")
	must(log.Repair(t.Context(), sh.dirs[0], log.RepairOptions{}))
	sh.wantWhole(t)

	restore(t, "disk0/furrow.json", nil)
	check(t, os.RemoveAll(sh.dirs[1]))
	wantMention(t, errOf(log.Open(sh.dirs[0], sh.options())), log.ErrCorrupt, sh.dirs[1])
	wantMention(t, errOf(log.Verify(t.Context(), sh.dirs[0], log.VerifyOptions{})), log.ErrCorrupt, sh.dirs[1])
}

func TestAPartitionMayBeMovedButNotDoubled(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	for _, name := range []string{"t-1", "t-3"} {
		check(t, os.CopyFS(filepath.Join(sh.dirs[0], name), os.DirFS(filepath.Join(sh.dirs[1], name))))
	}
	before := readTree(t, sh.top)
	wantMention(t, errOf(log.Open(sh.dirs[0], log.Options{})), log.ErrConflict, sh.dirs[0], sh.dirs[1], "t-1")
	wantTree(t, sh.top, before)
	check(t, os.RemoveAll(sh.dirs[1]))
	sh.wantWhole(t)
}

func TestSomeDirectoriesCannotBeExtraOnes(t *testing.T) {
	t.Parallel()
	sh, other := twoDisks(t), twoDisks(t)
	before := readTree(t, sh.top)
	for _, dir := range []string{
		tree{kafkaCheckpoint: checkpointAt(4)}.write(t), tree{".kafka_cleanshutdown": {}}.write(t),
		tree{logFile(0): plainBatches(0, 4)}.write(t), other.dirs[0], other.dirs[1], readTree(t, sh.dirs[1]).write(t),
	} {
		held := readTree(t, dir)
		wantMention(t, errOf(log.Open(sh.dirs[0], log.Options{Dirs: []string{sh.dirs[1], dir}})), log.ErrInvalid, dir)
		wantTree(t, dir, held)
	}
	for _, dir := range []string{"", sh.top, filepath.Join(sh.dirs[0], "inner")} {
		wantErr(t, errOf(log.Open(sh.dirs[0], log.Options{Dirs: []string{dir}})), log.ErrInvalid)
	}
	wantMention(t, errOf(log.Open(sh.dirs[1], log.Options{})), log.ErrInvalid, "extra directory")
	wantTree(t, sh.top, before)
}

func TestEachDirectoryHasItsOwnStartCheckpoint(t *testing.T) {
	t.Parallel()
	const name = "log-start-offset-checkpoint"
	sh := newShelf(t, 1<<30, 1<<30)
	check(t, sh.open(t).Close())
	check(t, os.CopyFS(sh.dirs[1], os.DirFS(tree{logFile(0): plainBatches(0, 4), name: checkpointAt(2)}.write(t))))
	s, p := reopen(t, sh.dirs[0], log.Options{})
	if start, end := p.Bounds(); start != 2 || end != 4 {
		t.Fatalf("the bounds are %d and %d", start, end)
	}
	check(t, errors.Join(s.Close(), os.Remove(filepath.Join(sh.dirs[1], name))))

	s = sh.open(t)
	if files := readTree(t, sh.top); string(files["disk1/"+name]) != "0\n1\nt 0 2\n" || files["disk0/"+name] != nil {
		t.Fatalf("the checkpoints are %q and %q", files["disk0/"+name], files["disk1/"+name])
	}
	check(t, s.DeleteTopic("t"))
	if got := readTree(t, sh.dirs[1])[name]; string(got) != "0\n0\n" {
		t.Fatalf("the checkpoint is %q", got)
	}
}

// mapsOnlyIn is a file system on which mapped writes are safe in one directory.
type mapsOnlyIn struct {
	vfs.FS
	dir string
}

func (m mapsOnlyIn) MapWindow(dir string) int64 {
	if dir == m.dir {
		return 256 << 10
	}
	return 0
}

func TestADiskThatCannotBeMappedSafelyIsNot(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	var mu sync.Mutex
	var mapped []string
	sh.FS = mapsOnlyIn{spyOn(t, t.TempDir(), func(c fileCall) error {
		mu.Lock()
		defer mu.Unlock()
		if c.op == "map" && strings.HasSuffix(c.path, ".log") {
			mapped = append(mapped, filepath.Base(filepath.Dir(c.path)))
		}
		return nil
	}), sh.dirs[0]}
	synctest.Test(t, func(t *testing.T) { // the clock stands still, so the stream counts as busy
		s := sh.open(t)
		for _, p := range must(s.EnsureTopic("t", log.Config{Sync: log.SyncManual})).Partitions()[:2] {
			for range 5000 {
				check(t, errOf(p.Append(value("small"))))
				synctest.Wait()
			}
		}
		check(t, s.Close())
	})
	if len(mapped) == 0 {
		t.Skip("this system does not map")
	}
	if !slices.Equal(slices.Compact(mapped), []string{"t-0"}) {
		t.Fatalf("mapped %v", mapped)
	}
}
