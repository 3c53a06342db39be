package space

import (
	"path/filepath"
	"strings"
	"sync"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// ledger adds up the sizes of a store's files, and holds them to a cap. It is safe
// for concurrent use.
type ledger struct {
	maxBytes int64

	mu    sync.Mutex // guards the rest
	used  int64
	sizes map[string]*int64 // by path; an open file shares its entry
	extra int64             // what essential writes need beyond their usual share

	// The rest lets a store drain that was filled under a higher cap, or none.
	ceiling   int64 // maxBytes, or an eighth of it above the least that the store has held since
	oversized bool  // some segments are from then, and too large for the cap
	excess    int64 // by which the one that is being finished is
	openedAt  int64 // the size of the store when it was opened
}

func newLedger(maxBytes int64) *ledger {
	return &ledger{maxBytes: maxBytes, ceiling: maxBytes, sizes: map[string]*int64{}}
}

// limit returns how large writes of a priority may make the store. It needs mu.
func (l *ledger) limit(priority Priority) int64 {
	switch priority {
	case Append:
		return l.maxBytes - l.maxBytes/8 - l.extra
	case RunAhead:
		return l.limit(Append) + l.maxBytes/64
	case Upkeep:
		return l.maxBytes - l.maxBytes/32 - l.extra
	case Finish:
		return l.ceiling + l.excess - l.maxBytes/32 - l.extra
	}
	if over := max(l.ceiling+l.excess, l.openedAt); over > l.maxBytes {
		return over + baseSpare + l.extra
	}
	return l.maxBytes
}

// allowFor makes room for finishing a segment of that size, if it is from before the cap.
func (l *ledger) allowFor(segmentBytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.oversized {
		l.excess = max(segmentBytes-l.maxBytes/16, 0)
	}
}

func (l *ledger) total() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.used
}

func (l *ledger) mark() mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	return mark{l.maxBytes, l.ceiling, l.oversized}
}

func (l *ledger) setExtra(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.extra = bytes
}

func (l *ledger) fits(priority Priority, bytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.check(priority, bytes)
}

// check needs mu.
func (l *ledger) check(priority Priority, bytes int64) error {
	if limit := l.limit(priority); bytes > limit-l.used {
		return &FullError{Priority: priority, Need: bytes, maxBytes: l.maxBytes, limit: limit}
	}
	return nil
}

// fitsIfEmptied reports whether dropping every record would leave room for that many
// bytes. The files in the directory kept stay.
func (l *ledger) fitsIfEmptied(priority Priority, bytes int64, kept map[string]bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path, size := range l.sizes {
		if _, _, ofSegment := segment.ParseName(filepath.Base(path)); !ofSegment || kept[filepath.Dir(path)] {
			bytes += *size
		}
	}
	return bytes <= l.limit(priority)
}

// count takes in the files that are in dirs, and in their directories, already. They
// were written under the terms of last.
func (l *ledger) count(fsys vfs.FS, dirs []string, last mark) error {
	var largest int64 // of the segments
	var walk func(dir string, depth int) error
	walk = func(dir string, depth int) error {
		entries, err := fsys.List(dir)
		for i := 0; i < len(entries) && vfs.IgnoreMissing(err) == nil; i++ {
			path := filepath.Join(dir, entries[i].Name)
			if entries[i].IsDir {
				if depth > 0 && entries[i].Name != "lost+found" {
					err = walk(path, depth-1)
				}
				continue
			}
			var size *int64
			size, err = l.entry(fsys, path)
			if err == nil && strings.HasSuffix(path, segment.Log) {
				largest = max(largest, *size)
			}
		}
		return vfs.IgnoreMissing(err)
	}
	for _, dir := range dirs {
		if err := walk(dir, 1); err != nil {
			return err
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	lowered := last.MaxBytes <= 0 || last.MaxBytes > l.maxBytes
	l.openedAt, l.oversized = l.used, (lowered || last.Oversized) && largest > l.maxBytes/16
	if last.MaxBytes == l.maxBytes {
		l.ceiling = max(last.Ceiling, l.maxBytes)
	} else if lowered || l.used > l.maxBytes {
		l.ceiling = max(l.used+l.maxBytes/8, l.maxBytes)
	}
	return nil
}

// entry returns a file's entry, making it if the file is not known yet.
func (l *ledger) entry(fsys vfs.FS, path string) (*int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if size := l.sizes[path]; size != nil {
		return size, nil
	}
	info, err := fsys.Stat(path)
	if err != nil {
		return nil, err
	}
	l.sizes[path], l.used = &info.Size, l.used+info.Size
	return &info.Size, nil
}

// grow claims the space up to end before the file with that entry takes it.
func (l *ledger) grow(size *int64, end int64, priority Priority) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	need := end - *size
	if need <= 0 {
		return nil
	}
	if err := l.check(priority, need); err != nil {
		return err
	}
	l.used, *size = l.used+need, end
	return nil
}

// resync gives back what was claimed for f and is not used.
func (l *ledger) resync(size *int64, f vfs.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if actual, err := f.Size(); err == nil && actual < *size {
		l.used, *size = l.used-(*size-actual), actual
	}
}

func (l *ledger) rename(fsys vfs.FS, from, to string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := fsys.Rename(from, to); err != nil {
		return err
	}
	l.drop(to)
	if size := l.sizes[from]; size != nil {
		l.sizes[to] = size
		delete(l.sizes, from)
	}
	return nil
}

func (l *ledger) remove(path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop(path)
	l.ceiling = max(min(l.ceiling, l.used+l.maxBytes/8), l.maxBytes)
}

// drop needs mu.
func (l *ledger) drop(path string) {
	if size := l.sizes[path]; size != nil {
		l.used, *size = l.used-*size, 0
		delete(l.sizes, path)
	}
}
