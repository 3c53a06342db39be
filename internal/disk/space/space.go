// Package space owns a store's room on disk: the cap on its files, a reserve on each
// of its disks, and the retry after making room. It sits at the seam to the file
// system, so nothing that takes space can escape it.
//
// Its one rule is that work which frees space can always finish. So each write has
// a [Priority], and the lower ones stop early enough to leave room for the higher.
package space

import (
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Priority is a write's claim on the last of the room.
type Priority int

// The priorities, lowest first.
const (
	// Append adds records. It may fill seven eighths of the cap.
	Append Priority = iota

	// RunAhead finishes records that cannot be deleted until older ones have been. It may
	// use a little more than Append, so that producers do not crowd it out.
	RunAhead

	// Upkeep is indexes and scratch files. It may use most of the spare eighth.
	Upkeep

	// Finish ends a record or a transaction: a dead letter, a handler's output, a
	// marker. It may use what Upkeep may, and half of a disk's reserve.
	Finish

	// Essential is what it takes to free space, and is bounded: groups' progress, a
	// state file, an empty segment. It may use all of the cap and of the reserve.
	Essential
)

// Config describes a store to its Space.
type Config struct {
	Dir      string   // the main directory
	Catalog  []string // the paths of the files that [Space.Replace] must always be able to write again as one
	StateDir string   // the directory of the partition that holds the groups' progress
	MaxBytes int64    // 0 for no cap
	Logger   *slog.Logger

	// DropOldest makes room under the cap by deleting the oldest segments.
	DropOldest bool

	// Tenants returns the partitions that can be asked for room.
	Tenants func() []Tenant
}

// Space is a vfs.FS that keeps a store within its room. It is safe for concurrent use.
type Space struct {
	vfs.FS
	config Config
	ledger *ledger // nil without a cap

	reserves atomic.Pointer[[]*reserve] // replaced, never changed

	queues queues
	demand demand

	reclaiming sync.Mutex   // lets one caller at a time make room
	lastFreed  atomic.Int64 // when a segment was last deleted, in Unix nanoseconds
	stuck      atomic.Pointer[stuck]
}

// New returns the Space of a store on fsys. Call [Space.Add] for each directory.
func New(fsys vfs.FS, config Config) *Space {
	s := &Space{FS: fsys, config: config}
	s.reserves.Store(new([]*reserve))
	if config.MaxBytes > 0 {
		s.ledger = newLedger(config.MaxBytes)
	}
	return s
}

// Add counts the files in the store's directories, the main one first, and takes up
// their reserves as they are. It comes before the first write.
func (s *Space) Add(dirs []string) error {
	var reserves []*reserve
	for _, dir := range dirs {
		reserves = append(reserves, newReserve(s, dir))
	}
	s.reserves.Store(&reserves)
	if s.ledger == nil {
		return nil
	}
	return s.ledger.count(s.FS, dirs, reserves[0].readMark())
}

// Refill gives the reserves their size, or as much as there is room for, and then
// keeps trying.
func (s *Space) Refill() {
	for _, r := range *s.reserves.Load() {
		r.refill()
	}
}

// Close stops the trying.
func (s *Space) Close() {
	for _, r := range *s.reserves.Load() {
		r.close()
	}
}

// reserveOf returns the reserve of the directory that holds path, or nil.
func (s *Space) reserveOf(path string) *reserve {
	for _, r := range *s.reserves.Load() {
		if rest, ok := strings.CutPrefix(path, r.dir); ok && (strings.HasPrefix(rest, separator) || strings.HasSuffix(r.dir, separator)) {
			return r
		}
	}
	return nil
}

const separator = string(filepath.Separator)

// Used returns the total size of the files, or 0 without a cap.
func (s *Space) Used() int64 {
	if s.ledger == nil {
		return 0
	}
	return s.ledger.total()
}

// Fits returns a [*FullError] unless the cap has room for that many bytes now.
func (s *Space) Fits(priority Priority, bytes int64) error {
	if s.ledger == nil {
		return nil
	}
	return s.ledger.fits(priority, bytes)
}

// IsCapped reports whether the store has a cap.
func (s *Space) IsCapped() bool { return s.ledger != nil }

// StateSlack returns how many outdated bytes the store's own partition may hold.
func (s *Space) StateSlack() int64 {
	slack := int64(1 << 20)
	if r := s.reserveOf(s.config.StateDir); r != nil && r.short.Load() {
		slack = baseSpare / 8
	}
	if s.ledger != nil {
		slack = min(slack, s.config.MaxBytes/128)
	}
	return slack
}

// isFull reports whether a call that failed with err might succeed with more room.
func isFull(err error) bool {
	return errors.Is(err, logerr.ErrFull) && !errors.Is(err, logerr.ErrFailed)
}
