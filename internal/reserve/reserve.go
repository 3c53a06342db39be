// Package reserve keeps a file whose space a full disk can use to record the very
// changes that would empty it: new settings, a deletion, a group's progress.
package reserve

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/catalog"
	"github.com/furrow/furrow/internal/vfs"
	"github.com/furrow/furrow/log/logerr"
)

const (
	// Name is the file's, in the store's main directory.
	Name = ".reserve"

	// MostSpare is what the file usually holds for [Reserve.Insist].
	MostSpare = 120 << 10

	// margin is for a catalog that grows, and for whole blocks.
	margin = 8 << 10

	refillInterval = time.Second
)

// Reserve holds the space for one more copy of the catalog, and some to spare. It
// is safe for concurrent use.
type Reserve struct {
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger
	Spare  int64

	mu     sync.Mutex  // guards the file and the rest
	refill *time.Timer // set while the file is short
	closed bool
}

func (r *Reserve) path() string { return filepath.Join(r.Dir, Name) }

// Replace is vfs.Replace for a change that leads to free space.
func (r *Reserve) Replace(path string, data []byte) error {
	err := vfs.Replace(r.FS, path, data)
	if !errors.Is(err, logerr.ErrFull) || filepath.Dir(path) != r.Dir {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.keep()
	// The reserve becomes the scratch file and is overwritten, since a waiting
	// append could take any space that was really set free.
	if r.FS.Rename(r.path(), path+vfs.ScratchSuffix) == nil {
		if err = vfs.Replace(r.FS, path, data); !errors.Is(err, logerr.ErrFull) {
			return err
		}
		// This file system copies on write, and the failure has removed the file.
	} else if r.FS.Remove(r.path()) != nil {
		return err
	}
	return vfs.Replace(r.FS, path, data)
}

// Insist calls write again and again while the disk is full, each time with a
// little more of the spare space set free.
func (r *Reserve) Insist(write func() error) error {
	for {
		err := write()
		if !errors.Is(err, logerr.ErrFull) || errors.Is(err, logerr.ErrFailed) || !r.release() {
			return err
		}
	}
}

func (r *Reserve) release() bool {
	const step = 4 << 10 // small, since an append may get to it first
	r.mu.Lock()
	defer r.mu.Unlock()
	least, have, err := r.sizes()
	if err != nil || have <= least || r.closed {
		return false
	}
	r.refillLater()
	return vfs.With(r.FS, r.path(), vfs.Write, func(f vfs.File) error { return f.Truncate(max(have-step, least)) }) == nil
}

// Keep gives the file its size, or as much as there is room for, and then keeps
// trying.
func (r *Reserve) Keep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep()
}

func (r *Reserve) keep() {
	if r.refill != nil && r.lending() {
		return
	}
	if err := r.fill(); err != nil && r.refill == nil {
		r.Logger.Warn("cannot set space aside for deleting on a full disk; will keep trying", "store", r.Dir, "error", err)
		r.refillLater()
	}
}

// lending reports whether only spare space is missing, which Insist may be about
// to use.
func (r *Reserve) lending() bool {
	least, have, err := r.sizes()
	return err == nil && have >= least && have < least+r.Spare
}

func (r *Reserve) refillLater() {
	if r.refill != nil {
		r.refill.Reset(refillInterval)
		return
	}
	r.refill = time.AfterFunc(refillInterval, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.closed || r.fill() == nil {
			r.refill = nil
		} else {
			r.refillLater()
		}
	})
}

// sizes returns what the catalog needs of the file, and what the file has.
func (r *Reserve) sizes() (least, have int64, err error) {
	listed, err := r.FS.Stat(filepath.Join(r.Dir, catalog.FileName))
	if err != nil {
		return 0, 0, err
	}
	info, err := r.FS.Stat(r.path())
	return listed.Size + margin, info.Size, vfs.IgnoreMissing(err)
}

// fill does not sync: the next Open makes up what a power cut takes.
func (r *Reserve) fill() error {
	least, have, err := r.sizes()
	if err != nil {
		return vfs.IgnoreMissing(err)
	}
	// The catalog's part comes first, in case there is no room for more.
	for _, want := range []int64{max(least, min(have, least+r.Spare)), least + r.Spare} {
		if have == want {
			continue
		}
		err := vfs.With(r.FS, r.path(), vfs.Create, func(f vfs.File) error {
			for at := have; at < want; at += int64(len(noise())) {
				if _, err := f.WriteAt(noise()[:min(want-at, int64(len(noise())))], at); err != nil {
					return err
				}
			}
			return vfs.WriteTail(f, nil, want)
		})
		if have = want; err != nil {
			return err
		}
	}
	return nil
}

// noise fills the file, since zeros would take no space on a file system that
// compresses.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, MostSpare+margin)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // documented never to fail
	return data
})

// Close stops the trying.
func (r *Reserve) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; r.refill != nil {
		r.refill.Stop()
	}
}
