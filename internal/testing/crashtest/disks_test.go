package crashtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// dataDirs is the directories of a store, the main one first. The store remembers
// their paths, so each crashed disk is mounted at the same place in turn.
type dataDirs struct {
	top  string
	dirs []string
}

var dataDirsMade atomic.Int64

func newDataDirs(disks int) dataDirs {
	top, _ := filepath.Abs(fmt.Sprint("/disks-", dataDirsMade.Add(1))) // no working directory is needed
	r := dataDirs{top: top}
	for i := range disks {
		r.dirs = append(r.dirs, filepath.Join(top, fmt.Sprint("disk", i), "data"))
	}
	return r
}

// use opens the store on a disk, calls do and closes it.
func (r dataDirs) use(t *testing.T, disk *simfs.Disk, opts log.Options, do func(*log.Store)) {
	t.Helper()
	defer vfs.Mount(r.top, disk)()
	opts.Logger = silent
	store, err := log.Open(r.dirs[0], opts)
	check(t, err)
	defer store.Close()
	do(store)
	if check(t, errors.Join(store.Close(), disk.Misuse())); disk.Handles() > 0 {
		t.Fatalf("%d handles outlive Close", disk.Handles())
	}
}

func (r dataDirs) named() log.Options { return log.Options{Dirs: r.dirs[1:]} }

// outline spells out each topic's RetainBytes and its partitions' records.
func outline(t *testing.T, store *log.Store) string {
	t.Helper()
	var topics []string
	for _, topic := range store.Topics() {
		var partitions []string
		for _, p := range topic.Partitions() {
			partitions = append(partitions, strings.Join(rig{Partition: p}.values(t), "+"))
		}
		if topic.Config().Partitions != len(partitions) {
			t.Fatalf("%s has %d partitions and the count %d", topic.Name(), len(partitions), topic.Config().Partitions)
		}
		topics = append(topics, fmt.Sprintf("%s/%d[%s]", topic.Name(), topic.Config().RetainBytes, strings.Join(partitions, ",")))
	}
	return strings.Join(topics, " ")
}

// wantNoLeftovers checks that the directories hold each partition once, whole
// reserves, their markers, and nothing that does not belong there.
func (r dataDirs) wantNoLeftovers(t *testing.T, disk *simfs.Disk, store *log.Store) {
	t.Helper()
	want := []string{catalog.FileName}
	for _, topic := range store.Topics() {
		for _, p := range topic.Partitions() {
			want = append(want, catalog.DirName(topic.Name(), p.ID()))
		}
	}
	var got []string
	for _, dir := range r.dirs {
		want = append(want, ".lock", ".reserve")
		if len(r.dirs) > 1 {
			want = append(want, catalog.MarkerName)
		}
		entries, err := disk.List(dir)
		check(t, err)
		for _, e := range entries {
			if e.Name != sidefile.StartCheckpoint {
				got = append(got, e.Name)
			}
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("the directories hold %q, want %q", got, want)
	}
	files := disk.Files(r.dirs[0])
	if got, want := len(files[".reserve"]), 128<<10+len(files[catalog.FileName]); got != want {
		t.Fatalf("the reserve has %d bytes, want %d", got, want)
	}
	for _, dir := range r.dirs[1:] {
		if got := len(disk.Files(dir)[".reserve"]); got < 128<<10 {
			t.Fatalf("the reserve in %s has only %d bytes", dir, got)
		}
	}
	listed, err := catalog.Parse(files[catalog.FileName])
	if check(t, err); len(listed.Disks) != len(r.dirs)-1 || len(listed.Topics()) != len(store.Topics()) {
		t.Fatalf("the catalog is %+v", listed)
	}
}

// crashes runs do, and returns what a kill and a few power cuts would leave before
// each of its file operations, and after the last.
func crashes(disk *simfs.Disk, seed uint64, do func()) (during, after []image) {
	var mu sync.Mutex
	cuts := uint64(0)
	crash := func(where string) []image {
		all := []image{{disk: disk.Kill(), where: "a kill before " + where}}
		for range 4 {
			cuts++
			all = append(all, image{disk: disk.PowerCut(seed + cuts), where: "a power cut before " + where})
		}
		return all
	}
	disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Op.Changes() {
			during = append(during, crash(describe(call))...)
		}
		return nil
	})
	do()
	disk.Intercept(nil)
	mu.Lock()
	defer mu.Unlock()
	return during, crash("the next call")
}

// wantOneOf recovers a crashed disk, and returns which of the outlines it has.
// What recovery shows, and what is then appended, must survive a power cut.
func (r dataDirs) wantOneOf(t *testing.T, img image, seed uint64, allowed ...string) (found string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log("after", img.where)
		}
	}()
	wantAllowed := func(store *log.Store) {
		if found = outline(t, store); !slices.Contains(allowed, found) {
			t.Fatalf("got %s, want one of %q", found, allowed)
		}
	}
	if _, err := img.disk.Stat(r.dirs[0]); !errors.Is(err, os.ErrNotExist) || allowed[0] != "" {
		r.use(t, img.disk, log.Options{ReadOnly: true}, wantAllowed)
	}
	var probed string
	var afterCut *simfs.Disk
	r.use(t, img.disk, r.named(), func(store *log.Store) {
		wantAllowed(store)
		r.wantNoLeftovers(t, img.disk, store)
		_, err := store.EnsureTopic("probe", log.Config{Partitions: len(r.dirs)})
		check(t, err)
		label(t, store)
		probed, afterCut = outline(t, store), img.disk.PowerCut(seed)
	})
	r.use(t, afterCut, log.Options{}, func(store *log.Store) {
		if got := outline(t, store); got != probed {
			t.Fatalf("another power cut leaves %s of %s", got, probed)
		}
	})
	return found
}

// label appends its id to every partition.
func label(t *testing.T, store *log.Store) {
	t.Helper()
	for _, topic := range store.Topics() {
		for _, p := range topic.Partitions() {
			check(t, rig{Partition: p}.add(fmt.Sprint(p.ID())))
		}
	}
}

func (r dataDirs) wantOldOrNew(t *testing.T, during, after []image, before, wanted string) {
	t.Helper()
	rng, seen := seeded.Rand(t), map[string]bool{}
	for _, img := range during {
		seen[r.wantOneOf(t, img, rng.Uint64(), before, wanted)] = true
	}
	for _, img := range after {
		r.wantOneOf(t, img, rng.Uint64(), wanted)
	}
	if !seen[before] || !seen[wanted] {
		t.Fatalf("%d crashes led only to %v", len(during), seen)
	}
}

func TestACrashAnywhereInAChangeOfTopicsLeavesTheOldOrTheNew(t *testing.T) {
	t.Parallel()
	sweep(t)
	const before = "t/0[0,1,2]"
	ensure := func(name string, config log.Config) func(*log.Store) error {
		return func(s *log.Store) error {
			_, err := s.EnsureTopic(name, config)
			return err
		}
	}
	remove := func(s *log.Store) error { return s.DeleteTopic("t") }
	for name, c := range map[string]struct {
		full   bool
		change func(*log.Store) error
		want   string
	}{
		"create":                  {false, ensure("u", log.Config{Partitions: 3}), before + " u/0[,,]"},
		"add partitions":          {false, func(s *log.Store) error { return s.Topics()[0].AddPartitions(3) }, "t/0[0,1,2,,,]"},
		"delete":                  {false, remove, ""},
		"delete on a full disk":   {true, remove, ""},
		"settings on a full disk": {true, ensure("t", log.Config{RetainBytes: 1000000}), "t/1000000[0,1,2]"},
	} {
		for _, disks := range []int{1, 3} {
			t.Run(fmt.Sprint(name, " with ", disks), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r, disk := newDataDirs(disks), simfs.New(simfs.Traits{LikeWindows: true}, 0)
					var during, after []image
					r.use(t, disk, r.named(), func(store *log.Store) {
						check(t, ensure("t", log.Config{Partitions: 3})(store))
						label(t, store)
					})
					for i, dir := range r.dirs {
						_, err := disk.Stat(filepath.Join(dir, catalog.DirName("t", i)))
						check(t, err)
					}
					r.use(t, disk, r.named(), func(store *log.Store) {
						if c.full {
							disk.SetFree(0)
						}
						during, after = crashes(disk, seeded.Seed(t), func() { check(t, c.change(store)) })
					})
					r.wantOldOrNew(t, during, after, before, c.want)
				})
			})
		}
	}
}

func TestACrashAnywhereInAddingDisksLeavesThemUsable(t *testing.T) {
	t.Parallel()
	sweep(t)
	for name, held := range map[string]string{"to a new store": "", "to an old store": "t/0[0]"} {
		t.Run(name, func(t *testing.T) {
			r, disk := newDataDirs(3), simfs.New(simfs.Traits{}, 0)
			if held != "" {
				r.use(t, disk, log.Options{}, func(store *log.Store) {
					_, err := store.EnsureTopic("t", log.Config{})
					check(t, err)
					label(t, store)
				})
			}
			during, after := crashes(disk, seeded.Seed(t), func() { r.use(t, disk, r.named(), func(*log.Store) {}) })
			r.wantOldOrNew(t, during, after, held, held)
		})
	}
}

func TestACrashWhileTheDiskStaysFullStillLetsATopicBeDeleted(t *testing.T) {
	t.Parallel()
	sweep(t)
	synctest.Test(t, func(t *testing.T) {
		r, disk := newDataDirs(1), simfs.New(simfs.Traits{}, 0)
		r.use(t, disk, log.Options{}, func(store *log.Store) {
			_, err := store.EnsureTopic("t", log.Config{})
			check(t, err)
		})
		var during []image
		r.use(t, disk, log.Options{}, func(store *log.Store) {
			disk.SetFree(0)
			during, _ = crashes(disk, seeded.Seed(t), func() {
				_, err := store.EnsureTopic("t", log.Config{RetainBytes: 1000000})
				check(t, err)
			})
		})
		capacity := rootBytes(disk, r.dirs[0])
		for _, img := range during {
			img.disk.SetFree(max(capacity-rootBytes(img.disk, r.dirs[0]), 0))
			r.use(t, img.disk, log.Options{}, func(store *log.Store) {
				if err := store.DeleteTopic("t"); err != nil {
					t.Fatalf("after %s: %v", img.where, err)
				}
			})
		}
	})
}

func rootBytes(disk *simfs.Disk, dir string) (total int64) {
	for _, data := range disk.Files(dir) {
		total += int64(len(data))
	}
	return total
}
