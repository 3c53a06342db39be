// Package keyindex finds a key's records in a partition without scanning it. It
// maps the hash of each record's key to its offset, in a few sorted files that
// are merged as they accumulate, with only the newest entries in the heap.
//
// The index follows the log rather than the appends, so it costs an appender
// nothing, and after a crash it goes on from its last file.
package keyindex

import (
	"cmp"
	"errors"
	"hash/fnv"
	"slices"
	"strings"
	"sync"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// maxRecent is how many entries gather in the heap before they become a run.
const maxRecent = 16 << 10

// Hash is part of the format. It is FNV-1a, with the final mixing of SplitMix64
// so that its high bits are even too.
func Hash(key []byte) uint64 {
	f := fnv.New64a()
	_, _ = f.Write(key) // it never fails
	h := f.Sum64()
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// Index is one partition's key index. [Index.NewestBelow] is safe beside itself,
// and nothing else is safe for concurrent use.
type Index struct {
	dir         *segfile.Dir
	truncations int64 // runs made before the last truncation are void
	runs        []run // oldest first, each starting where the last ends

	// The entries from offset flushed to next, in order, and each hash's chain
	// through them.
	flushed, next int64
	recent        []entry
	newest        map[uint64]int32
	older         []int32
}

// Load returns the index of a log from start on, as far as its files go without
// passing durable. It removes the files that are of no use.
func Load(dir *segfile.Dir, truncations, start, durable int64) (*Index, error) {
	x := &Index{dir: dir, truncations: truncations, flushed: start, newest: map[uint64]int32{}}
	entries, err := dir.FS.List(dir.Path)
	if err != nil {
		return nil, err
	}
	var ranges [][2]int64
	for _, e := range entries {
		if from, suffix, _ := segment.ParseName(e.Name); strings.HasSuffix(suffix, sidefile.KeysSuffix) && suffix != sidefile.KeysSuffix {
			if to, ok := parseRunSuffix(suffix); ok {
				ranges = append(ranges, [2]int64{from, to})
			}
		}
	}
	// A merged run comes before the parts that a crash has left beside it.
	slices.SortFunc(ranges, func(a, b [2]int64) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(b[1], a[1])) })
	for _, span := range ranges {
		from, to := span[0], span[1]
		err := errStale
		if follows := from == x.flushed || from < start && len(x.runs) == 0; follows && to > x.flushed && to <= durable {
			var r run
			if r, err = x.verify(from, to); err == nil {
				x.runs, x.flushed = append(x.runs, r), to
			}
		}
		if errors.Is(err, errStale) {
			err = vfs.IgnoreMissing(dir.FS.Remove(dir.File(from, runSuffix(to))))
		}
		if err != nil {
			return nil, err
		}
	}
	x.next = x.flushed
	return x, nil
}

// Next returns the offset from which records have still to be added.
func (x *Index) Next() int64 { return x.next }

// Len returns the number of entries.
func (x *Index) Len() int64 {
	n := int64(len(x.recent))
	for _, r := range x.runs {
		n += r.count
	}
	return n
}

// Add takes the log's next record.
func (x *Index) Add(key []byte, offset int64) {
	x.next = offset + 1
	if key != nil {
		hash := Hash(key)
		x.recent, x.older = append(x.recent, entry{hash, offset}), append(x.older, x.newest[hash])
		x.newest[hash] = int32(len(x.recent))
	}
}

// Reach says that there are no more records below offset.
func (x *Index) Reach(offset int64) { x.next = max(x.next, offset) }

// Full reports whether it is time to flush.
func (x *Index) Full() bool { return len(x.recent) >= maxRecent }

// NewestBelow puts into found the highest offsets below limit whose keys may have the
// hash, newest first, and returns how many: at least one if there is any.
func (x *Index) NewestBelow(hash uint64, limit int64, found []int64) (n int, err error) {
	for i := x.newest[hash]; i > 0 && n < len(found); i = x.older[i-1] {
		if offset := x.recent[i-1].offset; offset < limit {
			found[n] = offset
			n++
		}
	}
	if n > 0 {
		return n, nil
	}
	block := blocks.Get().(*[blockSize]byte)
	defer blocks.Put(block)
	for _, r := range slices.Backward(x.runs) {
		if r.Base >= limit {
			continue
		}
		if n, err := r.newestBelow(hash, limit, block[:], found); n > 0 || err != nil {
			return n, err
		}
	}
	return 0, nil
}

const blockSize = 96 * entrySize

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

// Flush turns the recent entries into a run, and merges runs until each is
// several times the size of the next. All that was added must be on disk, or a
// crash could give its offsets to other keys.
func (x *Index) Flush(start int64) error {
	if x.next > x.flushed {
		sorted := slices.SortedFunc(slices.Values(x.recent), entry.compare)
		r, err := x.write(x.flushed, x.next, func(yield func(entry, error) bool) {
			for i := 0; i < len(sorted) && yield(sorted[i], nil); i++ {
			}
		})
		if err != nil {
			return err
		}
		x.runs, x.flushed, x.recent, x.older, x.newest = append(x.runs, r), x.next, nil, nil, map[uint64]int32{}
	}
	for len(x.runs) > 0 && x.runs[0].to <= start {
		x.discard(x.runs[0])
		x.runs = x.runs[1:]
	}
	for n := len(x.runs); n > 1 && 4*x.runs[n-1].count >= x.runs[n-2].count; n-- {
		a, b := x.runs[n-2], x.runs[n-1]
		r, err := x.write(a.Base, b.to, merged(a, b, start))
		if err != nil {
			return err
		}
		x.runs = append(x.runs[:n-2], r)
		x.discard(a, b)
	}
	return nil
}

func (x *Index) discard(runs ...run) {
	for _, r := range runs {
		r.Close()
		_ = x.dir.FS.Remove(r.Path()) // or else the next load does
	}
}

// Close closes the files.
func (x *Index) Close() {
	for _, r := range x.runs {
		r.Close()
	}
}

// Discard closes and removes the files.
func (x *Index) Discard() { x.discard(x.runs...) }
