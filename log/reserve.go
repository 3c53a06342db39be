package log

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/furrow/furrow/internal/catalog"
	"github.com/furrow/furrow/internal/vfs"
)

const (
	// reserveName holds the space for one more copy of the catalog. Without it a
	// full disk could not record the very changes that would empty it.
	reserveName = ".reserve"

	// reserveSpare is for a catalog that grows, and for whole blocks.
	reserveSpare = 8 << 10

	refillInterval = time.Second

	// scratchSuffix ends the name under which vfs.Replace prepares a file.
	scratchSuffix = ".tmp"
)

func (s *Store) replace(path string, data []byte) error { return vfs.Replace(s.env.FS, path, data) }

// replaceFromReserve is replace for a change that leads to free space. It needs mu.
func (s *Store) replaceFromReserve(path string, data []byte) error {
	err := s.replace(path, data)
	if !errors.Is(err, ErrFull) || filepath.Dir(path) != s.dir {
		return err
	}
	defer s.keepReserve()
	// The reserve becomes the scratch file and is overwritten, since a waiting
	// append could take any space that was really set free.
	if s.env.FS.Rename(s.path(reserveName), path+scratchSuffix) == nil {
		if err = s.replace(path, data); !errors.Is(err, ErrFull) {
			return err
		}
		// This file system copies on write, and the failure has removed the file.
	} else if s.env.FS.Remove(s.path(reserveName)) != nil {
		return err
	}
	return s.replace(path, data)
}

// keepReserve gives the reserve its size, or as much as there is room for, and
// then keeps trying. It needs mu.
func (s *Store) keepReserve() {
	err := s.sizeReserve()
	if err == nil || s.refill != nil {
		return
	}
	s.env.Logger.Warn("cannot set space aside for deleting on a full disk; will keep trying", "store", s.dir, "error", err)
	s.refill = time.AfterFunc(refillInterval, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed || s.sizeReserve() == nil {
			s.refill = nil
		} else {
			s.refill.Reset(refillInterval)
		}
	})
}

// sizeReserve does not sync: the next Open makes up what a power cut takes.
func (s *Store) sizeReserve() error {
	listed, err := s.env.FS.Stat(s.path(catalog.FileName))
	if err != nil {
		return vfs.IgnoreMissing(err)
	}
	want := listed.Size + reserveSpare
	have, err := s.env.FS.Stat(s.path(reserveName))
	if vfs.IgnoreMissing(err) != nil || have.Size == want {
		return err
	}
	// Zeros would take no space on a file system that compresses.
	noise := make([]byte, max(want-have.Size, 0))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // documented never to fail
	return vfs.With(s.env.FS, s.path(reserveName), vfs.Create, func(f vfs.File) error {
		return vfs.WriteTail(f, noise, min(have.Size, want))
	})
}
