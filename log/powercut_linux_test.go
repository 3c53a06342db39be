package log_test

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// mountOwn runs mount with args on a new directory, or skips the test. The
// function that it returns unmounts, as the end of the test does. A loop device
// that mount has set up goes with its file system.
func mountOwn(t *testing.T, args ...string) (dir string, unmount func()) {
	t.Helper()
	dir = t.TempDir()
	if out, err := exec.Command("mount", append(args, dir)...).CombinedOutput(); err != nil {
		cannotMount(t, "mounting is not allowed here: %v: %s", err, out)
	}
	return dir, unmountLater(t, dir)
}

// cannotMount skips the test, unless FURROW_REQUIRE_MOUNTS is set.
func cannotMount(t *testing.T, format string, args ...any) {
	t.Helper()
	if os.Getenv("FURROW_REQUIRE_MOUNTS") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

func unmountLater(t *testing.T, dir string) (now func()) {
	mounted := true
	now = func() {
		if !mounted {
			return
		}
		mounted = false
		if err := unix.Unmount(dir, 0); err != nil {
			t.Errorf("unmount %s: %v", dir, errors.Join(err, unix.Unmount(dir, unix.MNT_DETACH)))
		}
	}
	t.Cleanup(now)
	return now
}

// ext4Disk is an ext4 file system on a loop device. Its image holds what has
// reached the device, and nothing of what waits in the page cache above it.
type ext4Disk struct {
	image, dir string
	unmount    func()
}

const (
	ext4Bytes = 96 << 20

	// The journal is committed only when somebody asks, so that no timer makes up
	// for a sync that is missing.
	ext4Options = "loop,commit=600"
)

func newExt4Disk(t *testing.T) *ext4Disk {
	t.Helper()
	d := &ext4Disk{image: filepath.Join(t.TempDir(), "image")}
	check(t, os.WriteFile(d.image, nil, 0o600))
	check(t, os.Truncate(d.image, ext4Bytes))
	mkfs := exec.Command("mkfs.ext4", "-q", "-F", "-b", "4096", "-N", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", d.image)
	if out, err := mkfs.CombinedOutput(); err != nil {
		t.Skipf("cannot make an ext4 image here: %v: %s", err, out)
	}
	d.dir, d.unmount = mountOwn(t, "-t", "ext4", "-o", ext4Options, d.image)
	return d
}

// cutPower returns a disk that holds what d's device holds now. The kernel may
// write at any time, so a copy counts only if the image is the same afterwards:
// then there was an instant at which it held just those bytes.
func (d *ext4Disk) cutPower(t *testing.T) *ext4Disk {
	t.Helper()
	after := &ext4Disk{image: filepath.Join(t.TempDir(), "image"), dir: t.TempDir()}
	for same := false; !same; {
		f, err := os.Create(after.image)
		check(t, err)
		same = d.copyImage(t, f) == d.copyImage(t, nil)
		check(t, errors.Join(f.Truncate(ext4Bytes), f.Close()))
	}
	if out, err := exec.Command("mount", "-t", "ext4", "-o", ext4Options, after.image, after.dir).CombinedOutput(); err != nil {
		t.Fatalf("mount the copy: %v: %s", err, out)
	}
	after.unmount = unmountLater(t, after.dir)
	return after
}

// copyImage returns the image's checksum, and copies all but its zeros to dst
// unless that is nil.
func (d *ext4Disk) copyImage(t *testing.T, dst *os.File) (sum uint32) {
	t.Helper()
	src, err := os.Open(d.image)
	check(t, err)
	defer src.Close()
	piece, zeros := make([]byte, 256<<10), make([]byte, 256<<10)
	for at := int64(0); at < ext4Bytes; at += int64(len(piece)) {
		check(t, errOf(io.ReadFull(src, piece)))
		sum = crc32.Update(sum, crc32.IEEETable, piece)
		if dst != nil && !bytes.Equal(piece, zeros) {
			check(t, errOf(dst.WriteAt(piece, at)))
		}
	}
	return sum
}

func (d *ext4Disk) store() string { return filepath.Join(d.dir, "store") }

func TestAPowerCutKeepsWhatSixteenWritersWereToldIsOnDisk(t *testing.T) {
	for _, path := range []writePath{{log.SyncAlways, false}, {log.SyncPeriodic, true}, {log.SyncManual, false}} {
		t.Run(path.String(), func(t *testing.T) {
			rng, disk := seeded.Rand(t), newExt4Disk(t)
			opts := path.options(t, disk.dir)
			s, _ := create(t, disk.store(), path.config())
			check(t, s.Close())

			known := ledger{}
			for range 3 {
				c := startChild(t, disk.store(), opts, 16, rng.Uint64(), "open")
				if path.mapped {
					c.awaitMapping(t, disk.dir)
				}
				for c.durable == 0 {
					c.await(t, 1)
				}
				c.await(t, 100+rng.IntN(300))
				c.kill(t)
				after := disk.cutPower(t)
				disk.unmount()
				disk = after

				maps.DeleteFunc(c.acked, func(_ uint64, first int64) bool { return first >= c.durable })
				maps.Copy(known, c.acked)
				s, p := reopen(t, disk.store(), log.Options{ReadOnly: true})
				found := readLedger(t, p)
				check(t, s.Close())
				found.wantAll(t, known)
				known = found // the next child's recovery must keep all that a reader saw
			}
			_, p := reopen(t, disk.store(), log.Options{})
			readLedger(t, p).wantExactly(t, known)
		})
	}
}

// This shows that the cut is real. Anything on the machine may sync every file
// system at the wrong moment, so there are several tries.
func TestAPowerCutTakesWhatWasNotSynced(t *testing.T) {
	rng := seeded.Rand(t)
	for range 5 {
		disk, acked := newExt4Disk(t), ledger{}
		_, p := create(t, disk.store(), log.Config{Sync: log.SyncManual})
		for range 20 {
			check(t, acked.add(p, rng))
		}
		check(t, p.Sync())
		synced := maps.Clone(acked)
		for range 20 {
			check(t, acked.add(p, rng))
		}
		_, p = reopen(t, disk.cutPower(t).store(), log.Options{})
		found := readLedger(t, p)
		found.wantAll(t, synced)
		acked.wantAll(t, found)
		if len(found) == len(synced) {
			return
		}
	}
	t.Fatal("appends that were never synced outlived every cut")
}

func TestAPowerCutKeepsEveryAppendThatRacedCloseAndWon(t *testing.T) {
	rng, disk := seeded.Rand(t), newExt4Disk(t)
	acked := map[string]ledger{}
	for _, path := range writePaths {
		s, _ := create(t, filepath.Join(disk.dir, path.String()), path.config())
		acked[path.String()] = raceClose(t, s, rng, 300)
	}
	disk = disk.cutPower(t)
	for name, want := range acked {
		_, p := reopen(t, filepath.Join(disk.dir, name), log.Options{})
		readLedger(t, p).wantExactly(t, want)
	}
}
