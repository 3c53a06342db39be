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

	// ceiling is maxBytes, except in a store that was filled under a higher cap. That
	// may grow by allowance in order to drain, and the ceiling follows it down.
	ceiling, allowance int64
}

func newLedger(maxBytes int64) *ledger {
	return &ledger{maxBytes: maxBytes, ceiling: maxBytes, sizes: map[string]*int64{}}
}

// limit returns how large writes of a priority may make the store. It needs mu.
func (l *ledger) limit(priority Priority) int64 {
	switch priority {
	case Append:
		return l.maxBytes - l.maxBytes/8 - l.extra
	case Upkeep:
		return l.maxBytes - l.maxBytes/32 - l.extra
	case Finish:
		return l.ceiling - l.maxBytes/32 - l.extra
	default:
		if l.ceiling > l.maxBytes {
			return l.ceiling + l.extra
		}
		return l.maxBytes
	}
}

func (l *ledger) total() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.used
}

// keptUnder returns the cap, or 0 while the store may grow beyond it.
func (l *ledger) keptUnder() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ceiling > l.maxBytes {
		return 0
	}
	return l.maxBytes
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
func (l *ledger) fitsIfEmptied(priority Priority, bytes int64, kept string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path, size := range l.sizes {
		if _, _, ofSegment := segment.ParseName(filepath.Base(path)); !ofSegment || filepath.Dir(path) == kept {
			bytes += *size
		}
	}
	return bytes <= l.limit(priority)
}

// count takes in the files that are in dirs, and in their directories, already. They
// were written under the cap keptUnder, or 0 if that is none or unknown.
func (l *ledger) count(fsys vfs.FS, dirs []string, keptUnder int64) error {
	var oldest int64 // the size of all the partitions' oldest segments
	var walk func(dir string, depth int) error
	walk = func(dir string, depth int) error {
		entries, err := fsys.List(dir)
		first := true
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
			if err == nil && first && strings.HasSuffix(path, segment.Log) {
				oldest, first = oldest+*size, false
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
	lowered := keptUnder <= 0 || keptUnder > l.maxBytes
	if l.used > l.maxBytes || lowered && l.used > l.limit(Append) {
		l.allowance = max(l.maxBytes/8, baseSpare) + oldest
		l.ceiling = l.used + l.allowance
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
	l.ceiling = max(min(l.ceiling, l.used+l.allowance), l.maxBytes)
}

// drop needs mu.
func (l *ledger) drop(path string) {
	if size := l.sizes[path]; size != nil {
		l.used, *size = l.used-*size, 0
		delete(l.sizes, path)
	}
}
