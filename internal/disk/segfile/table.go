package segfile

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"sort"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// errStale is an index file that does not hold what it should.
var errStale = errors.New("the index is missing or wrong")

// table is one index: the entries in its file, then those not yet written.
// Segment.indexMu guards it.
type table struct {
	dir    *Dir
	base   int64
	suffix string
	width  int

	stored  sidefile.Entries
	pending []byte

	// A search uses a mapping, which stays, or failing that a file.
	mapping vfs.Mapping
	file    vfs.File
	checked bool     // against its checksum, since the segment was opened
	entry   [12]byte // for reads from file
	failure error    // of a read from file during the present search
}

func (t *table) path() string { return t.dir.File(t.base, t.suffix) }

func (t *table) storedBytes() int64 { return int64(t.stored.Count) * int64(t.width) }

func (t *table) len() int { return int(t.stored.Count) + len(t.pending)/t.width }

// entries identifies the table as it will be once flushed.
func (t *table) entries() sidefile.Entries {
	return sidefile.Entries{Count: uint32(t.len()), CRC: crc32.Update(t.stored.CRC, castagnoli, t.pending)}
}

// flush writes the pending entries and makes them the end of the file.
func (t *table) flush() error {
	err := vfs.With(t.dir.FS, t.path(), vfs.Create, func(f vfs.File) error {
		// Writing beyond the end of a shortened file would pad it with false entries.
		size, err := f.Size()
		if err != nil {
			return err
		}
		if size < t.storedBytes() {
			return errStale
		}
		return vfs.WriteTail(f, t.pending, t.storedBytes())
	})
	if err != nil {
		return err
	}
	t.stored, t.pending = t.entries(), t.pending[:0]
	if t.mapping != nil && int64(len(t.mapping.Bytes())) < t.storedBytes() {
		t.release()
	}
	return nil
}

// verify checks the file against the stored checksum, and reports whether it
// is exactly that long. It reads rather than maps, so that the pages are warm
// before a search touches them: a page fault would stall the Go scheduler.
func (t *table) verify() (exact bool, err error) {
	err = vfs.With(t.dir.FS, t.path(), vfs.Read, func(f vfs.File) error {
		sum := crc32.New(castagnoli)
		n, err := io.Copy(sum, io.LimitReader(io.NewSectionReader(f, 0, t.storedBytes()), t.storedBytes()))
		if err != nil {
			return err
		}
		if n < t.storedBytes() || sum.Sum32() != t.stored.CRC {
			return errStale
		}
		size, err := f.Size()
		exact, t.checked = size == n, true
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = errStale
	}
	return exact, err
}

func (t *table) checkLength() error {
	info, err := t.dir.FS.Stat(t.path())
	if err = vfs.IgnoreMissing(err); err == nil && info.Size < t.storedBytes() {
		return errStale
	}
	return err
}

func (t *table) isOpen() bool { return t.mapping != nil || t.file != nil || t.stored.Count == 0 }

func (t *table) open() error {
	if t.isOpen() {
		return nil
	}
	file, err := t.dir.FS.Open(t.path(), vfs.Read)
	if errors.Is(err, fs.ErrNotExist) {
		return errStale
	}
	if err != nil {
		return err
	}
	if !t.dir.ReadOnly {
		// Twice the size, so that a growing index is seldom mapped anew.
		t.mapping, err = file.Map(0, 2*t.storedBytes())
		if err == nil {
			vfs.CloseQuietly(file)
			return nil
		}
	}
	t.file = file
	return nil
}

func (t *table) release() {
	if t.mapping != nil {
		vfs.CloseQuietly(t.mapping)
	}
	if t.file != nil {
		vfs.CloseQuietly(t.file)
	}
	t.mapping, t.file, t.checked = nil, nil, false
}

// search runs use, in which rank and at may be called.
func (t *table) search(use func()) error {
	if err := t.open(); err != nil {
		return err
	}
	t.failure = nil
	if t.file != nil {
		defer func() { // a segment counts for one descriptor
			vfs.CloseQuietly(t.file)
			t.file = nil
		}()
	}
	fault := vfs.Guard(use)
	if fault != nil || errors.Is(t.failure, io.EOF) {
		return errStale
	}
	return t.failure
}

// rank applies below, which counts the entries before a target in any run of
// them, to the whole table.
func (t *table) rank(below func(entries []byte) int) int {
	stored := int(t.stored.Count)
	if n := below(t.pending); n > 0 || stored == 0 {
		return stored + n
	}
	if t.mapping != nil {
		return below(t.mapping.Bytes()[:t.storedBytes()])
	}
	return sort.Search(stored, func(i int) bool { return below(t.at(i)) == 0 })
}

// at returns entry i, valid until the next call.
func (t *table) at(i int) []byte {
	if past := i - int(t.stored.Count); past >= 0 {
		return t.pending[past*t.width:][:t.width]
	}
	if t.mapping != nil {
		return t.mapping.Bytes()[i*t.width:][:t.width]
	}
	entry := t.entry[:t.width]
	if _, err := t.file.ReadAt(entry, int64(i*t.width)); err != nil {
		t.failure = err
	}
	return entry
}
