package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// shutDown stops the file system that is mounted on dir at once, in the midst of its work.
// Neither its page cache nor its own log reaches the device.
func shutDown(t *testing.T, dir string) {
	t.Helper()
	const shutdown, noLogFlush = 0x8004587d, 2 // FS_IOC_SHUTDOWN, which ext4 and XFS share
	f, err := os.Open(dir)
	check(t, err)
	defer f.Close()
	if err := unix.IoctlSetPointerInt(int(f.Fd()), shutdown, noLogFlush); err != nil {
		cannotMount(t, "cannot shut a file system down here: %v", err)
	}
}

// writeUntilCut has a crowd append and commit transactions until a number of them are
// acknowledged, calls cut meanwhile, and returns those. Each one's name, which begins its
// records, ends in the partitions that it went to.
func writeUntilCut(t *testing.T, s *log.Store, rng *rand.Rand, count int, cut func()) (acked []string) {
	t.Helper()
	partitions := s.Topics()[0].Partitions()
	names, done := make(chan string), make(chan struct{})
	failures := make(chan error, 32)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer close(done)
	for range cap(failures) {
		rng := rand.New(rand.NewPCG(rng.Uint64(), 0))
		writers.Go(func() {
			for {
				to := rng.Perm(len(partitions))[:max(rng.IntN(4), 1)]
				slices.Sort(to)
				name := fmt.Sprint(rng.Uint64(), to)
				if err := writeTo(s, partitions, to, value(name+"/"+strings.Repeat("x", rng.IntN(2000)))); err != nil {
					failures <- err
					return
				}
				select {
				case names <- name:
				case <-done:
					return
				}
			}
		})
	}
	for len(acked) < count {
		select {
		case name := <-names:
			acked = append(acked, name)
		case err := <-failures:
			t.Fatal(err)
		}
	}
	cut()
	return acked
}

func writeTo(s *log.Store, partitions []*log.Partition, to []int, rec log.Record) error {
	if len(to) == 1 {
		return errOf(partitions[to[0]].Append(rec))
	}
	return s.Update(func(tx *log.Tx) (err error) {
		for _, i := range to {
			err = errors.Join(err, tx.Append(partitions[i], rec))
		}
		return err
	})
}

// wholeWrites returns the names of the writes in a store, and requires each to be whole.
func wholeWrites(t *testing.T, s *log.Store) []string {
	t.Helper()
	found := map[string][]int{}
	for i, p := range s.Topics()[0].Partitions() {
		for rec, err := range p.Records(log.Oldest) {
			check(t, err)
			name, _, _ := strings.Cut(string(rec.Value), "/")
			found[name] = append(found[name], i)
		}
	}
	for name, partitions := range found {
		if !strings.HasSuffix(name, fmt.Sprint(partitions)) {
			t.Fatalf("write %s is in %v", name, partitions)
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// segmentsHold reports whether a write is in any segment's own file.
func segmentsHold(t *testing.T, dir, name string) bool {
	t.Helper()
	return slices.ContainsFunc(must(filepath.Glob(filepath.Join(dir, "t-*", "*.log"))), func(path string) bool {
		return bytes.Contains(must(os.ReadFile(path)), []byte(name))
	})
}

func TestAPowerCutKeepsWhatManyPartitionsHadInTheJournal(t *testing.T) {
	for _, kind := range []string{"ext4", "xfs"} {
		t.Run(kind, func(t *testing.T) {
			rng, image := seeded.Rand(t), filepath.Join(t.TempDir(), "image")
			check(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 320<<20))) // the least that XFS takes
			if out, err := exec.Command("mkfs."+kind, "-q", image).CombinedOutput(); err != nil {
				cannotMount(t, "no mkfs.%s here: %v: %s", kind, err, out)
			}
			var known []string
			neededJournal := false
			disk, unmount := mountOwn(t, "-o", "loop", image)
			for round := 0; round < 3 || !neededJournal; round++ {
				if round == 8 {
					t.Fatal("the segments outlived every cut")
				}
				// Under this cap the journal's files are recycled after 1.5 MiB.
				s, err := log.Open(filepath.Join(disk, "store"), log.Options{MaxBytes: 256 << 20, Logger: quiet})
				check(t, err)
				t.Cleanup(func() { _ = s.Close() })
				check(t, errOf(s.EnsureTopic("t", log.Config{Partitions: 48, SegmentBytes: 200_000})))
				acked := writeUntilCut(t, s, rng, 200+rng.IntN(3000), func() { shutDown(t, disk) })
				_ = s.Close() // it has failed
				unmount()

				disk, unmount = mountOwn(t, "-o", "loop", image)
				dir := filepath.Join(disk, "store")
				neededJournal = neededJournal || !segmentsHold(t, dir, acked[len(acked)-1])
				s = openStore(t, dir, log.Options{ReadOnly: true})
				found := wholeWrites(t, s)
				check(t, errors.Join(s.Close(), errOf(log.Verify(t.Context(), dir, log.VerifyOptions{}))))
				for _, name := range append(known, acked...) {
					if _, there := slices.BinarySearch(found, name); !there {
						t.Fatalf("write %s is lost", name)
					}
				}
				s = openStore(t, dir, log.Options{})
				known = wholeWrites(t, s)
				check(t, s.Close())
				if !slices.Equal(known, found) {
					t.Fatalf("a reader finds %d writes, and a writer %d", len(found), len(known))
				}
			}
		})
	}
}
