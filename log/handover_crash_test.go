package log_test

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// onDisk puts the files, synced, on a simulated disk.
func (files tree) onDisk(t *testing.T) (*simfs.Disk, string) {
	t.Helper()
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	dir, unmount := disk.Mount()
	t.Cleanup(unmount)
	for name, data := range files {
		path := filepath.Join(dir, name)
		check(t, vfs.MkdirAll(disk, filepath.Dir(path)))
		check(t, vfs.Replace(disk, path, data))
	}
	check(t, vfs.SyncDir(disk, dir))
	return disk, dir
}

// imagesOf returns what power cuts may leave before each change that do makes.
func imagesOf(disk *simfs.Disk, do func()) (images []*simfs.Disk) {
	var mu sync.Mutex
	disk.Intercept(func(c simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if c.Op.Changes() {
			images = append(images, disk.Kill(), disk.PowerCut(uint64(len(images))))
		}
		return nil
	})
	do()
	disk.Intercept(func(simfs.Call) error { return nil })
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(images)
}

func filesOf(disk *simfs.Disk) tree {
	dir, unmount := disk.Mount()
	defer unmount()
	files := tree(disk.Files(dir))
	for _, e := range must(disk.List(dir)) {
		for name, data := range disk.Files(filepath.Join(dir, e.Name)) {
			files[e.Name+"/"+name] = data
		}
	}
	return files
}

// wantAtEveryCrash interrupts the taking over of a store at every step.
func wantAtEveryCrash(t *testing.T, files tree, want func(*log.Store, *log.Partition)) {
	t.Helper()
	disk, dir := files.onDisk(t)
	for _, image := range imagesOf(disk, func() { check(t, openStore(t, dir, log.Options{}).Close()) }) {
		dir, unmount := image.Mount()
		s, p := reopen(t, dir, log.Options{})
		want(s, p)
		check(t, s.Close())
		unmount()
	}
}

// onlyInTheJournal is a store whose last two appends and a commit a power cut has taken from the segments.
func onlyInTheJournal(t *testing.T, files tree) tree {
	t.Helper()
	disk, dir := files.onDisk(t)
	s, p := create(t, dir, log.Config{})
	appendAll(t, p, value("one"))
	commitAt(t, s, p, 0)
	check(t, s.Close())
	before := filesOf(disk.Kill())
	s, p = reopen(t, dir, log.Options{})
	appendAll(t, p, value("two"))
	commitAt(t, s, p, appendAll(t, p, value("three"))[0].Offset+1)
	crashed := filesOf(disk.Kill())
	maps.DeleteFunc(before, func(name string, _ []byte) bool { return !strings.Contains(name, "/") })
	maps.Copy(crashed, before)
	return crashed
}

func TestAStrayGetsWhatIsInTheJournal(t *testing.T) {
	t.Parallel()
	files := onlyInTheJournal(t, nil).with(epochsFile, []byte("0\n1\n0 0\n")).renamed("t-0", "t-0"+strayID).visited(noCheckpoints)
	want := func(s *log.Store, p *log.Partition) {
		wantValues(t, p, "one", "two", "three")
		wantProgress(t, s, p, log.Progress{Offset: 3})
	}
	everyWay(t, files, func(_ *testing.T, s *log.Store, _ bool) { want(s, firstPartition(s)) })
	wantAtEveryCrash(t, files, want)
}

func TestTheJournalIsNotReplayedOverABrokersRecords(t *testing.T) {
	t.Parallel()
	files := onlyInTheJournal(t, brokersLog()).rewritten(3, 6)
	want := func(s *log.Store, p *log.Partition) {
		wantValues(t, p, "broker 4", "broker 4", "one", "broker 5", "broker 5", "broker 5")
		wantProgress(t, s, p, log.Progress{Offset: 3})
	}
	kept := files.afterFurrow(t, want)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(kept)), func(name string) bool {
		return strings.HasPrefix(name, "furrow.journal") && strings.HasSuffix(name, recovery.LostSuffix)
	}) {
		t.Fatal("the journal is not kept")
	}
	wantAtEveryCrash(t, files, want)
}

func TestATakeoverAfterABrokersTruncationSurvivesACrash(t *testing.T) {
	t.Parallel()
	wantAtEveryCrash(t, usedByFurrow(t).rewritten(3, 8), func(s *log.Store, p *log.Partition) {
		wantProgress(t, s, p, log.Progress{Offset: 3})
		wantExpected(t, p, 3, 1)
	})
}

func TestNothingIsFinishedOverABrokersRecords(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*log.Store, *log.Partition) error{
		"a reset":      func(_ *log.Store, p *log.Partition) error { return p.Reset(7) },
		"a truncation": func(_ *log.Store, p *log.Partition) error { return p.TruncateAfter(2) },
		"a deletion":   func(s *log.Store, _ *log.Partition) error { return s.DeleteTopic("t") },
	} {
		t.Run(name, func(t *testing.T) {
			files := usedByFurrow(t)
			disk, dir := files.onDisk(t)
			s, p := reopen(t, dir, log.Options{})
			var last tree // that the broker finds as it was
			for _, image := range imagesOf(disk, func() { check(t, change(s, p)) }) {
				if crashed := filesOf(image); slices.Equal(crashed[logFile(0)], files[logFile(0)]) && crashed["t-0/partition.metadata"] != nil {
					last = crashed
				}
			}
			everyWay(t, last.rewritten(5, 9), func(t *testing.T, s *log.Store, _ bool) {
				wantOffsets(t, recordsOf(firstPartition(s)), 0, 1, 2, 3, 4, 5, 6, 7, 8)
			})
		})
	}
}

func TestAStartThatTheBrokerNeverSawStillHolds(t *testing.T) {
	t.Parallel()
	files := usedByFurrow(t).afterFurrow(t, func(_ *log.Store, p *log.Partition) { check(t, p.TruncateBefore(4)) }).with("log-start-offset-checkpoint", nil)
	for kept, want := range map[int][]int64{5: {4, 5}, 2: {0, 1, 2, 3, 4, 5}} {
		files.rewritten(kept, 6).with(kafkaCheckpoint, checkpointAt(0)).afterFurrow(t, func(_ *log.Store, p *log.Partition) { wantOffsets(t, recordsOf(p), want...) })
	}
}
