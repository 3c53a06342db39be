package space

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// ReserveName is the name of the reserve's file, in each of a store's directories.
const ReserveName = ".reserve"

const (
	// baseSpare is the least that a reserve holds for essential writes.
	baseSpare = 120 << 10

	// catalogMargin is for a catalog that grows, and for whole blocks.
	catalogMargin = 8 << 10

	blockBytes     = 4 << 10
	refillInterval = time.Second
)

// reserve is a file whose space is given up when the disk is full, to the writes that
// will empty it. While it is short, writes of a lower priority are refused, so what
// it gave up and what is freed goes to those, and then back to the file.
//
// It is safe for concurrent use. A nil reserve lets every write through.
type reserve struct {
	space    *Space
	fsys     countedFS
	dir      string
	headroom int64 // see vfs.Headroom

	short atomic.Bool // for lack of room; it changes only under mu
	freed atomic.Bool // a file has been deleted since the last try to refill

	// mu is read-locked for a write that may take space, and write-locked to change
	// the file. It guards the rest.
	mu     sync.RWMutex
	spare  int64       // what the file should hold besides a copy of the catalog
	timer  *time.Timer // set while the file is incomplete
	filled bool        // or that has been tried; until then the store has changed nothing
	synced bool        // no power cut takes the file, or undoes the filling of it
	isNew  bool        // its name has yet to be synced; Open syncs those that it finds
	closed bool
}

func newReserve(s *Space, dir string) *reserve {
	r := &reserve{space: s, fsys: s.counted(), dir: dir, headroom: vfs.Headroom(dir)}
	r.spare = r.wantedSpare()
	return r
}

func (r *reserve) path() string { return filepath.Join(r.dir, ReserveName) }

func (r *reserve) isShort() bool { return r != nil && r.short.Load() }

// wantedSpare grows by whole blocks, or each new producer would resize the file.
func (r *reserve) wantedSpare() int64 {
	blocks := (r.space.expected(baseSpare/2) + blockBytes - 1) / blockBytes
	more := r.headroom + blocks*blockBytes
	if maxBytes := r.space.config.MaxBytes; maxBytes > 0 {
		return min(baseSpare, maxBytes/128) + min(more, maxBytes/64)
	}
	return baseSpare + more
}

// run calls write, which takes about need bytes, as its priority allows. It may call
// it more than once.
func (r *reserve) run(priority Priority, need int64, write func() error) error {
	if r == nil {
		return write()
	}
	tried, err := r.tryUnlessShort(priority, write)
	if !tried {
		return r.runShort(priority, need, write)
	}
	if err == nil || !r.mayLend(priority, err) {
		return r.explain(priority, need, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.explain(priority, need, r.lend(priority, write, err))
}

func (r *reserve) tryUnlessShort(priority Priority, write func() error) (tried bool, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if priority < Essential && r.short.Load() {
		return false, nil
	}
	return true, write()
}

// runShort is run for a write that has found the reserve short.
func (r *reserve) runShort(priority Priority, need int64, write func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	catalog, have, err := r.sizes()
	free, _ := r.fsys.Free(r.dir) // without it, the timer refills
	if err == nil && (r.freed.Load() || free >= catalog+r.spare-have) {
		r.fillOrRetry()
	}
	if r.short.Load() && (priority < Finish || have < r.floor(priority, catalog)) {
		return &FullError{Priority: priority, Need: need, dir: r.dir}
	}
	return r.explain(priority, need, r.lend(priority, write, write()))
}

// attempt calls write once, for a call that seldom takes space.
func (r *reserve) attempt(priority Priority, need int64, write func() error) error {
	if r == nil {
		return write()
	}
	return r.explain(priority, need, write())
}

func (r *reserve) explain(priority Priority, need int64, err error) error {
	if err == nil || !isFull(err) || capRefused(err) {
		return err
	}
	return &FullError{Priority: priority, Need: need, dir: r.dir, cause: err}
}

func (r *reserve) mayLend(priority Priority, err error) bool {
	return isFull(err) && (priority == Essential || priority == Finish && !capRefused(err))
}

// floor returns how much of the file a priority must leave.
func (r *reserve) floor(priority Priority, catalog int64) int64 {
	if priority == Finish {
		return catalog + r.spare/2
	}
	return catalog
}

// lend repeats a write that has ended with err, each time with more of the file given
// up. The first step is small, since another program may get to it first. It needs mu.
func (r *reserve) lend(priority Priority, write func() error, err error) error {
	for step := int64(blockBytes); r.mayLend(priority, err) && !r.closed; step *= 2 {
		catalog, have, failure := r.sizes()
		floor := r.floor(priority, catalog)
		if failure != nil || have <= floor {
			break
		}
		// Truncating inside a block would take a copy of that block, where blocks are shared.
		size := max((have-step)/blockBytes*blockBytes, floor)
		if vfs.With(r.fsys, r.path(), vfs.Write, func(f vfs.File) error { return f.Truncate(size) }) != nil {
			break
		}
		r.synced = false
		r.short.Store(!capRefused(err) || r.short.Load())
		r.retryLater()
		err = write()
	}
	return err
}

// replace is vfs.Replace that may use all of the file.
func (r *reserve) replace(path string, data []byte) error {
	err := vfs.Replace(r.fsys, path, data)
	if !isFull(err) || filepath.Dir(path) != r.dir {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.fillOrRetry()
	r.synced = false
	// The reserve becomes the scratch file and is overwritten, since another program
	// could take any space that was really set free.
	if r.fsys.Rename(r.path(), path+vfs.ScratchSuffix) == nil {
		err = vfs.Replace(r.fsys, path, data)
		if !isFull(err) {
			return err
		}
		// This file system copies on write, and the failure has removed the file.
	} else if r.fsys.Remove(r.path()) != nil {
		return r.explain(Essential, int64(len(data)), err)
	}
	return r.explain(Essential, int64(len(data)), vfs.Replace(r.fsys, path, data))
}

// resize follows a change in what essential writes are expected to need.
func (r *reserve) resize() {
	r.mu.Lock()
	defer r.mu.Unlock()
	spare := r.wantedSpare()
	changed := spare != r.spare
	r.spare = spare
	if changed && r.filled {
		r.fillOrRetry()
	}
}

func (r *reserve) refill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fillOrRetry()
	r.writeMark()
}

// fillOrRetry needs mu.
func (r *reserve) fillOrRetry() {
	if r.closed {
		return
	}
	r.filled = true
	r.freed.Store(false)
	err := r.fill()
	r.short.Store(isFull(err) && !capRefused(err))
	if err == nil {
		return
	}
	if r.timer == nil {
		r.space.config.Logger.Warn("cannot set space aside for a full disk; will keep trying", "store", r.dir, "error", err)
	}
	r.retryLater()
}

// retryLater needs mu.
func (r *reserve) retryLater() {
	if r.timer != nil {
		return
	}
	r.timer = time.AfterFunc(refillInterval, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.closed {
			return
		}
		err := r.fill()
		r.short.Store(isFull(err) && !capRefused(err))
		if err == nil {
			r.timer = nil
		} else {
			r.timer.Reset(refillInterval)
		}
	})
}

// sizes returns what the catalog needs of the file, and what the file has.
func (r *reserve) sizes() (catalog, have int64, err error) {
	catalog = catalogMargin
	if r.dir == r.space.config.Dir {
		for _, path := range r.space.config.Catalog {
			info, err := r.fsys.Stat(path)
			if vfs.IgnoreMissing(err) != nil {
				return 0, 0, err
			}
			catalog += info.Size
		}
	}
	info, err := r.fsys.Stat(r.path())
	return catalog, info.Size, vfs.IgnoreMissing(err)
}

// fill gives the file its size. That is synced the first time, and after the file has been
// drawn on, since the Open after a power cut may need it. The small steps by which it
// follows the catalog are not worth a sync.
func (r *reserve) fill() error {
	if err := r.setSize(); err != nil || r.synced {
		return err
	}
	err := vfs.With(r.fsys, r.path(), vfs.Write, func(f vfs.File) error { return f.Sync() })
	if err == nil && r.isNew {
		err = vfs.SyncDir(r.fsys, r.dir)
		r.isNew = err != nil
	}
	r.synced = err == nil
	return err
}

func (r *reserve) setSize() error {
	catalog, have, err := r.sizes()
	want := catalog + r.spare
	if err != nil || have == want {
		return err
	}
	r.isNew = r.isNew || have == 0
	return vfs.With(r.fsys, r.path(), vfs.Create, func(f vfs.File) error {
		if have > want {
			return f.Truncate(want)
		}
		// In pieces, since btrfs frees no part of an extent, and so that a disk without
		// room for all gives what it has.
		piece := max(want/16/blockBytes, 1) * blockBytes
		for have < want {
			next := min(have/piece*piece+piece, want)
			if err := occupy(f, have, next-have); err != nil {
				return err
			}
			have = next
		}
		return nil
	})
}

// occupy prefers allocation, since a reflink copy on XFS does not share blocks that
// were never written. Zeros would take no space on a file system that compresses.
func occupy(f vfs.File, off, n int64) error {
	err := f.Allocate(off, n)
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	noise := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // documented never to fail
	_, err = f.WriteAt(noise, off)
	return err
}

func (r *reserve) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.space.ledger != nil && r.filled {
		r.writeMark()
	}
	r.closed = true
	if r.timer != nil {
		r.timer.Stop()
	}
}
