package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// noBackup is what a directory shows that does not open as a store.
const noBackup = "no backup"

// backupRig is a store on one simulated disk, which is backed up to others.
type backupRig struct {
	t      *testing.T
	rng    *rand.Rand
	disk   *simfs.Disk
	store  *log.Store
	skip   func() bool // a sync of the copy
	exists bool        // the copy's directory is there before the first backup
	sparse bool        // crash only at the switches
}

func backupOpen(dir string, readOnly bool) (*log.Store, error) {
	return log.Open(dir, log.Options{ReadOnly: readOnly, Logger: slog.New(slog.DiscardHandler)})
}

func backupDir(root string) string { return filepath.Join(root, "backups", "copy") }

func newBackupRig(t *testing.T, rng *rand.Rand) *backupRig {
	r := &backupRig{t: t, rng: rng, disk: simfs.New(simfs.Traits{}, rng.Uint64()), skip: func() bool { return false }}
	root, unmount := r.disk.Mount()
	t.Cleanup(unmount)
	var err error
	r.store, err = backupOpen(root, false)
	r.must(err)
	t.Cleanup(func() { _ = r.store.Close() })
	for _, name := range []string{"grows", "truncated", "keys", "again", "gone"} {
		r.add(name, 4)
	}
	r.transact()
	return r
}

func (r *backupRig) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *backupRig) add(name string, n int) *log.Partition {
	cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 700, IndexInterval: 100, Compact: name == "keys"}
	if cfg.Compact {
		cfg.SegmentBytes = 1 << 20 // so that only Compact compacts
	}
	topic, err := r.store.EnsureTopic(name, cfg)
	r.must(err)
	p := topic.Partitions()[0]
	for i := range n {
		_, err := p.Append(log.Record{Key: []byte{byte(i % 2)}, Value: seeded.Bytes(r.rng, 20)})
		r.must(err)
	}
	return p
}

func (r *backupRig) transact() {
	group, err := r.store.Group("g")
	r.must(err)
	from, to := r.add("grows", 0), r.add("again", 0)
	claims, err := group.Claim(from)
	r.must(err)
	defer claims[0].Release()
	r.must(r.store.Update(func(tx *log.Tx) error {
		_, end := from.Bounds()
		return errors.Join(tx.Append(to, log.Record{Value: []byte("moved")}), tx.Consume(claims[0], log.OffsetRange{Next: end}))
	}))
}

// change does one of everything that a later backup must follow.
func (r *backupRig) change() {
	r.must(r.add("grows", 6).TruncateBefore(1))
	r.must(r.add("truncated", 0).TruncateAfter(1))
	r.add("truncated", 2)
	r.must(r.add("keys", 2).Compact(context.Background()))
	r.must(errors.Join(r.store.DeleteTopic("again"), r.store.DeleteTopic("gone")))
	r.add("again", 4)
	r.add("new", 1)
	r.transact()
}

// backupDump returns all that a store holds.
func backupDump(s *log.Store) (string, error) {
	var text strings.Builder
	group, err := s.Group("g")
	if err != nil {
		return "", err
	}
	for _, topic := range s.Topics() {
		p := topic.Partitions()[0]
		progress, err := group.Progress(p)
		if err != nil && !errors.Is(err, log.ErrNotFound) {
			return "", err
		}
		start, end := p.Bounds()
		fmt.Fprintln(&text, topic.Name(), start, end, progress.Offset)
		for rec, err := range p.Records(log.Oldest) {
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&text, "  %d %x\n", rec.Offset, rec.Value)
		}
	}
	return text.String(), nil
}

func (r *backupRig) dump() string {
	text, err := backupDump(r.store)
	r.must(err)
	return text
}

// shown returns what the copy holds when it is opened.
func (r *backupRig) shown(dir string, readOnly bool) (string, error) {
	entries, err := vfs.For(dir).List(dir)
	if err != nil || len(entries) == 0 && r.exists {
		return noBackup, vfs.IgnoreMissing(err) // it is as it was before
	}
	s, err := backupOpen(dir, readOnly)
	if errors.Is(err, log.ErrCorrupt) && strings.Contains(err.Error(), "first backup") {
		return noBackup, nil
	} else if err != nil {
		return "", err
	}
	text, err := backupDump(s)
	return text, errors.Join(err, s.Close())
}

// judge checks that an image holds one of the allowed backups however it is opened,
// and that the next backup works.
func (r *backupRig) judge(image *simfs.Disk, allowed ...string) error {
	root, unmount := image.Mount()
	defer unmount()
	dir := backupDir(root)
	got, err := r.shown(dir, true)
	if err != nil || !slices.Contains(allowed, got) {
		return errors.Join(err, fmt.Errorf("read-only, it shows\n%s\nand not one of\n%s", got, strings.Join(allowed, "or\n")))
	}
	if got != noBackup {
		if _, err := log.Verify(context.Background(), dir, log.VerifyOptions{}); err != nil {
			return err
		}
	}
	if image.Changes() > 0 {
		return errors.New("reading has changed the copy")
	}
	if r.rng.IntN(2) > 0 {
		if again, err := r.shown(dir, false); err != nil || again != got {
			return errors.Join(err, fmt.Errorf("writable, it shows\n%s\nand read-only\n%s", again, got))
		}
	}
	if r.rng.IntN(8) > 0 {
		return nil
	}
	if _, err := r.store.Backup(context.Background(), dir, log.BackupOptions{}); err != nil {
		return err
	}
	if got, err := r.shown(dir, true); err != nil || got != r.dump() {
		return errors.Join(err, fmt.Errorf("after the next backup it shows\n%s", got))
	}
	return image.Misuse()
}

// crash runs do on disk, and judges a kill and power cuts before each change that it
// makes, and power cuts after it. Deep goes on from some of the kills, with crashes
// of an open or of another backup.
func (r *backupRig) crash(disk *simfs.Disk, deep bool, before, after string, do func(dir string) (string, error)) error {
	root, unmount := disk.Mount()
	defer unmount()
	dir := backupDir(root)
	var mu sync.Mutex // a store that is open has goroutines
	var failure error
	disk.Intercept(func(call simfs.Call) error {
		if (call.Op == simfs.Sync || call.Op == simfs.SyncDir) && r.skip() {
			return simfs.ErrSkip
		}
		mu.Lock()
		defer mu.Unlock()
		atSwitch := call == simfs.Call{Op: simfs.SyncDir, Path: dir}
		if failure == nil && (atSwitch || call.Op.Changes() && !r.sparse) {
			if err := r.crashNow(disk, deep, atSwitch, before, after); err != nil {
				failure = fmt.Errorf("before %v: %w", call, err)
			}
		}
		return nil
	})
	outcome, err := do(dir)
	disk.Intercept(nil)
	if err = cmp.Or(failure, err); err == nil && disk.Handles() > 0 {
		err = errors.New("files are left open")
	}
	for i := 0; i < 3 && err == nil && outcome != noBackup; i++ {
		image := disk.PowerCut(r.rng.Uint64())
		if _, pending := image.Files(filepath.Join("backups", "copy"))["furrow.backup.pending"]; pending {
			return errors.New("the copy is not a plain store after a power cut")
		}
		err = r.judge(image, outcome)
	}
	return err
}

// crashNow tries harder where the names in the root are about to be synced, since
// the switches are there.
func (r *backupRig) crashNow(disk *simfs.Disk, deep, atSwitch bool, before, after string) error {
	err := r.judge(disk.PowerCut(r.rng.Uint64()), before, after)
	for i := 0; atSwitch && i < 3 && err == nil; i++ {
		err = r.judge(disk.PowerCut(r.rng.Uint64()), before, after)
	}
	if err == nil {
		err = r.judge(disk.Kill(), before, after)
	}
	if err != nil || !deep || !atSwitch {
		return err
	}
	if r.rng.IntN(5) == 0 {
		return r.crash(disk.Kill(), false, before, after, r.backUp)
	}
	return r.crash(disk.Kill(), false, before, after, func(dir string) (string, error) { return r.shown(dir, false) })
}

func (r *backupRig) backUp(dir string) (string, error) {
	_, err := r.store.Backup(context.Background(), dir, log.BackupOptions{})
	return r.dump(), err
}

// blank returns a disk without a backup.
func (r *backupRig) blank() *simfs.Disk {
	disk := simfs.New(simfs.Traits{LikeWindows: r.rng.IntN(2) == 0}, r.rng.Uint64())
	if r.exists {
		r.must(vfs.MkdirAll(disk, filepath.Join("backups", "copy")))
	}
	return disk
}

// behind returns a disk with a backup that the store has moved on from.
func (r *backupRig) behind() (disk *simfs.Disk, holds string) {
	disk = r.blank()
	root, unmount := disk.Mount()
	defer unmount()
	holds, err := r.backUp(backupDir(root))
	r.must(err)
	r.change()
	return disk, holds
}

func (r *backupRig) crashFirst(deep bool) error {
	return r.crash(r.blank(), deep, noBackup, r.dump(), r.backUp)
}

func (r *backupRig) crashLater() error {
	disk, old := r.behind()
	return r.crash(disk, long(), old, r.dump(), r.backUp)
}
