package log_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// smallDisk is a tmpfs of 6 MiB, with a file that takes up as much of it as the
// test likes.
type smallDisk struct{ store, ballast string }

func newSmallDisk(t *testing.T) smallDisk {
	dir, _ := mountOwn(t, "-t", "tmpfs", "-o", "size=6m,huge=never", "tmpfs")
	d := smallDisk{filepath.Join(dir, "store"), filepath.Join(dir, "ballast")}
	check(t, os.WriteFile(d.ballast, make([]byte, 4<<20), 0o600))
	return d
}

// fillUp takes every page that is free.
func (d smallDisk) fillUp(t *testing.T) {
	t.Helper()
	f, err := os.OpenFile(d.ballast, os.O_WRONLY|os.O_APPEND, 0)
	check(t, err)
	defer f.Close()
	for page := make([]byte, 4096); err == nil; {
		_, err = f.Write(page)
	}
	wantErr(t, err, unix.ENOSPC)
}

// free gives back a mebibyte.
func (d smallDisk) free(t *testing.T) {
	t.Helper()
	info, err := os.Stat(d.ballast)
	check(t, err)
	check(t, os.Truncate(d.ballast, info.Size()-1<<20))
}

// appendUntilFull goes on until many appends have been refused, since a small
// one may fit where a large one did not. It reports whether the log was mapped.
func (d smallDisk) appendUntilFull(t *testing.T, p *log.Partition, rng *rand.Rand, acked ledger) (mapped bool) {
	t.Helper()
	for i, refused := 0, 0; refused < 20; i++ {
		if err := acked.add(p, rng); err != nil {
			wantErr(t, err, log.ErrFull)
			refused++
		}
		synctest.Wait() // for the pages ahead
		mapped = mapped || i%50 == 0 && isMapped(t, d.store)
	}
	return mapped
}

// The clock stands still under synctest, so the stream counts as busy.
func TestAFullDiskRefusesAppendsUntilThereIsRoom(t *testing.T) {
	for _, path := range writePaths {
		t.Run(path.String(), func(t *testing.T) {
			rng, disk, acked := seeded.Rand(t), newSmallDisk(t), ledger{}
			opts := path.options(t, filepath.Dir(disk.store))
			synctest.Test(t, func(t *testing.T) {
				s := openStore(t, disk.store, opts)
				topic, err := s.EnsureTopic("t", path.config())
				check(t, err)
				p := topic.Partitions()[0]
				resume := func() {
					t.Helper()
					disk.free(t)
					for range 100 {
						check(t, acked.add(p, rng))
					}
				}

				if mapped := disk.appendUntilFull(t, p, rng, acked); mapped != path.mapped {
					t.Fatalf("mapped is %t", mapped)
				}
				disk.fillUp(t)
				check(t, p.Sync())
				time.Sleep(time.Minute) // upkeep meets the full disk too
				readLedger(t, p).wantExactly(t, acked)
				resume()

				// This time somebody else takes the space, in the middle of the stream.
				disk.fillUp(t)
				disk.appendUntilFull(t, p, rng, acked)
				disk.fillUp(t)
				check(t, s.Close())
				disk.fillUp(t)
				s, p = reopen(t, disk.store, log.Options{ReadOnly: true})
				readLedger(t, p).wantExactly(t, acked)
				check(t, s.Close())
				s, p = reopen(t, disk.store, opts)
				readLedger(t, p).wantExactly(t, acked)
				disk.appendUntilFull(t, p, rng, acked)
				resume()
				check(t, s.Close())

				_, p = reopen(t, disk.store, opts)
				readLedger(t, p).wantExactly(t, acked)
			})
		})
	}
}

func TestAFullDiskIsRecoveredAndReadWithoutItsIndexes(t *testing.T) {
	st, disk := buildStore(t, 80), newSmallDisk(t)
	files := tree{"furrow.json": st.files["furrow.json"], stateFile: st.newState}
	for _, name := range st.logs {
		files[name] = st.files[name]
	}
	check(t, os.CopyFS(disk.store, os.DirFS(files.write(t))))
	disk.fillUp(t)
	for _, readOnly := range []bool{true, false} {
		_, p := reopen(t, disk.store, log.Options{ReadOnly: readOnly})
		wantLog(t, p, st.records)
		wantLookups(t, p, st.records)
	}
}
