package keyindex

import (
	"bufio"
	"io"
	"iter"
	"slices"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment/batch"
)

// Doomed is the records to be erased: those below an offset that have one of some keys.
// It is not safe for concurrent use.
type Doomed struct {
	end    int64
	keys   map[string]bool
	hashes map[uint64]bool
	spared map[int64]bool // the offsets of records whose keys only share a hash with those
}

// NewDoomed returns the records below end that have one of the keys.
func NewDoomed(keys [][]byte, end int64) *Doomed {
	d := &Doomed{end: end, keys: map[string]bool{}, hashes: map[uint64]bool{}, spared: map[int64]bool{}}
	for _, key := range keys {
		d.keys[string(key)], d.hashes[Hash(key)] = true, true
	}
	return d
}

// End returns the offset from which all records stay.
func (d *Doomed) End() int64 { return d.end }

// Has reports whether a record is to be erased. It must be asked of every record that
// stays and may have one of the hashes, so that the index keeps its entry.
func (d *Doomed) Has(r *batch.Record) bool {
	if r.Key == nil || r.Offset >= d.end || !d.hashes[Hash(r.Key)] {
		return false
	}
	if d.keys[string(r.Key)] {
		return true
	}
	d.spared[r.Offset] = true
	return false
}

func (d *Doomed) hasEntry(e entry) bool {
	return d.hashes[e.hash] && e.offset < d.end && !d.spared[e.offset]
}

// SegmentsWith returns the bases of the segments that may hold a doomed record from the
// start on.
func (k *Keys) SegmentsWith(d *Doomed) (map[int64]bool, error) {
	bases := map[int64]bool{}
	var found [1]int64
	for hash := range d.hashes {
		for limit := d.end; limit > k.view.Start(); {
			n, _, err := k.search(query{hash: hash, offset: limit}, found[:])
			if err != nil {
				return nil, err
			} else if n == 0 {
				break
			}
			base := k.view.SegmentOf(found[0]).Base
			bases[base], limit = true, min(base, found[0])
		}
	}
	return bases, nil
}

// Forget takes the entries of records that have been erased out of the index's files, and
// removes those files that are of no use. The caller syncs the directory.
func (k *Keys) Forget(d *Doomed) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unload() // the entries in the heap are read from the log again
	v := k.view
	if !k.settings.Get().KeyIndex {
		_, err := Load(v.Dir(), 0, 0, -1) // with nothing durable, no file is of use
		return v.Dir().Name(err)
	}
	index, err := Load(v.Dir(), k.writer.Truncations(), v.Start(), v.Durable())
	if err != nil {
		return v.Dir().Name(err)
	}
	if err := index.forget(d); err != nil {
		index.Close()
		return v.Dir().Name(err)
	}
	k.index = index
	return nil
}

// forget is for an index that has just been loaded.
func (x *Index) forget(d *Doomed) error {
	for i, r := range x.runs {
		holds, err := r.holds(d)
		if err != nil {
			return err
		}
		if holds && x.rewrite(i, d) != nil {
			return x.dropFrom(i) // that takes no room, and the log has all that it takes to go on
		}
	}
	return nil
}

func (r run) holds(d *Doomed) (bool, error) {
	for e, err := range r.entries() {
		if err != nil || d.hasEntry(e) {
			return true, err
		}
	}
	return false, nil
}

// rewrite replaces a run by one without the doomed entries. The name that it has until
// then covers no offsets, so the next load removes what a crash leaves.
func (x *Index) rewrite(i int, d *Doomed) error {
	old := x.runs[i]
	scratch := x.dir.File(old.Base, runSuffix(0))
	r, err := x.writeAs(scratch, old.Base, old.to, func(yield func(entry, error) bool) {
		for e, err := range old.entries() {
			if (err != nil || !d.hasEntry(e)) && !yield(e, err) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	old.Close()
	x.runs[i] = r
	return x.dir.FS.Rename(scratch, r.Path())
}

// dropFrom removes the runs from one on, and what a rewrite of that has left.
func (x *Index) dropFrom(i int) error {
	x.flushed, x.next = x.runs[i].Base, x.runs[i].Base
	paths := []string{x.dir.File(x.runs[i].Base, runSuffix(0))}
	for _, r := range slices.Backward(x.runs[i:]) {
		r.Close()
		paths = append(paths, r.Path())
	}
	x.runs = x.runs[:i]
	for _, path := range paths {
		if err := vfs.IgnoreMissing(x.dir.FS.Remove(path)); err != nil {
			return err
		}
	}
	return nil
}

// entries yields a run's entries in order.
func (r run) entries() iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		from := bufio.NewReaderSize(io.NewSectionReader(r, 0, r.count*entrySize), 64<<10)
		var b [entrySize]byte
		for range r.count {
			_, err := io.ReadFull(from, b[:])
			if !yield(entryOf(b[:]), err) || err != nil {
				return
			}
		}
	}
}
