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

// Index is one partition's key index. Searches are safe beside each other,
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

func newIndex(dir *segfile.Dir, truncations, start int64) *Index {
	return &Index{dir: dir, truncations: truncations, flushed: start, next: start, newest: map[uint64]int32{}}
}

// Load returns the index of a log from start on, as far as its files go without
// passing durable. It removes the files that are of no use.
func Load(dir *segfile.Dir, truncations, start, durable int64) (*Index, error) {
	x := newIndex(dir, truncations, start)
	spans, err := listRuns(dir)
	if err != nil {
		return nil, err
	}
	for _, span := range spans {
		r, err := run{}, errStale
		if x.follows(span, durable) {
			r, err = x.verify(span.from, span.to)
		}
		if err == nil {
			x.adopt(r)
		} else if errors.Is(err, errStale) {
			err = vfs.IgnoreMissing(dir.FS.Remove(dir.File(span.from, runSuffix(span.to))))
		}
		if err != nil {
			x.Close()
			return nil, err
		}
	}
	return x, nil
}

// span is the offsets that a run's name says it covers.
type span struct{ from, to int64 }

// listRuns returns the files in order. A merged run comes before any parts that are
// left beside it.
func listRuns(dir *segfile.Dir) ([]span, error) {
	entries, err := dir.FS.List(dir.Path)
	var spans []span
	for _, e := range entries {
		if from, suffix, _ := segment.ParseName(e.Name); strings.HasSuffix(suffix, sidefile.KeysSuffix) && suffix != sidefile.KeysSuffix {
			if to, ok := parseRunSuffix(suffix); ok {
				spans = append(spans, span{from, to})
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	return spans, err
}

// follows reports whether a run would extend an index that is being loaded, and not beyond end.
func (x *Index) follows(s span, end int64) bool {
	adjoins := s.from == x.flushed || s.from < x.flushed && len(x.runs) == 0
	return adjoins && s.to > x.flushed && s.to <= end
}

func (x *Index) adopt(r run) { x.runs, x.flushed, x.next = append(x.runs, r), r.to, r.to }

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

// OldestFrom puts into found the lowest offsets from that one on whose keys may have the
// hash, oldest first, and returns how many: at least one if there is any.
func (x *Index) OldestFrom(hash uint64, from int64, found []int64) (n int, err error) {
	block := blocks.Get().(*[blockSize]byte)
	defer blocks.Put(block)
	for _, r := range x.runs {
		if r.to <= from {
			continue
		}
		if n, err := r.oldestFrom(hash, from, block[:], found); n > 0 || err != nil {
			return n, err
		}
	}
	// The chain leads backward, so it takes one walk to count, and one to pick.
	left := 0
	for i := x.newest[hash]; i > 0 && x.recent[i-1].offset >= from; i = x.older[i-1] {
		left++
	}
	n = min(left, len(found))
	for i := x.newest[hash]; left > 0; i = x.older[i-1] {
		left--
		if left < n {
			found[left] = x.recent[i-1].offset
		}
	}
	return n, nil
}

// query asks for a hash's offsets that lie below an offset, or else from it on.
type query struct {
	hash    uint64
	offset  int64
	forward bool
}

// search is [Index.NewestBelow] or [Index.OldestFrom].
func (x *Index) search(q query, found []int64) (int, error) {
	if q.forward {
		return x.OldestFrom(q.hash, q.offset, found)
	}
	return x.NewestBelow(q.hash, min(q.offset, x.next), found)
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
