package keyindex

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"math/bits"
	"strconv"
	"strings"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// A run's file has its entries in order, then the range of offsets that it
// covers, the log's count of truncations, and a CRC-32C of all that.
const (
	entrySize   = 16
	trailerSize = 28
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errStale   = errors.New("a file of the key index is wrong")
)

// entry says that the record at offset has a key with that hash.
type entry struct {
	hash   uint64
	offset int64
}

func entryOf(b []byte) entry { return entry{be.Uint64(b), int64(be.Uint64(b[8:]))} }

// compare puts a hash's newest entry first.
func (e entry) compare(other entry) int {
	return cmp.Or(cmp.Compare(e.hash, other.hash), cmp.Compare(other.offset, e.offset))
}

// run is an immutable file of the entries for a range of offsets. It is opened
// as a segment is, to come under the store's limit on open files.
type run struct {
	*segfile.Segment
	to    int64 // Base is from
	count int64
}

func runSuffix(to int64) string { return fmt.Sprintf(".%d%s", to, sidefile.KeysSuffix) }

func parseRunSuffix(suffix string) (to int64, ok bool) {
	to, err := strconv.ParseInt(strings.TrimSuffix(suffix, sidefile.KeysSuffix)[1:], 10, 64)
	return to, err == nil && runSuffix(to) == suffix
}

func (x *Index) trailer(r run) []byte {
	return be.AppendUint64(be.AppendUint64(be.AppendUint64(nil, uint64(r.Base)), uint64(r.to)), uint64(x.truncations))
}

// write makes a run of entries that come in order. It is derived data, checked
// before its first use, and so is not synced.
func (x *Index) write(from, to int64, entries iter.Seq2[entry, error]) (run, error) {
	return x.writeAs(x.dir.File(from, runSuffix(to)), from, to, entries)
}

// writeAs is write to a file that has yet to get the run's name.
func (x *Index) writeAs(path string, from, to int64, entries iter.Seq2[entry, error]) (run, error) {
	r := run{Segment: x.dir.Segment(from, runSuffix(to)), to: to}
	err := vfs.With(x.dir.FS, path, vfs.Create, func(f vfs.File) error {
		sum := crc32.New(castagnoli)
		w := bufio.NewWriterSize(io.MultiWriter(io.NewOffsetWriter(f, 0), sum), 64<<10)
		for e, err := range entries {
			if err == nil {
				_, err = w.Write(be.AppendUint64(be.AppendUint64(w.AvailableBuffer(), e.hash), uint64(e.offset)))
			}
			r.count++
			if err != nil {
				return err
			}
		}
		if _, err := w.Write(x.trailer(r)); err != nil {
			return err
		}
		if err := w.Flush(); err != nil {
			return err
		}
		return vfs.WriteTail(f, sum.Sum(nil), r.count*entrySize+trailerSize-crc32.Size)
	})
	if err != nil {
		_ = x.dir.FS.Remove(path) // the next load would
	}
	return r, err
}

// verify reads a run's file through, and returns the run if it is whole and is
// for the log as it now is.
func (x *Index) verify(from, to int64) (run, error) {
	r := run{Segment: x.dir.Segment(from, runSuffix(to)), to: to}
	info, err := x.dir.FS.Stat(r.Path())
	if err != nil {
		return run{}, err
	}
	r.count = (info.Size - trailerSize) / entrySize
	if info.Size != r.count*entrySize+trailerSize || r.count < 0 {
		return run{}, errStale
	}
	if err := x.checkSum(r); err != nil {
		r.Close()
		return run{}, err
	}
	return r, nil
}

// checkSum reads through r itself, which in a read-only store then refuses any other
// file that comes to have its name.
func (x *Index) checkSum(r run) error {
	sum := crc32.New(castagnoli)
	if _, err := io.Copy(sum, io.NewSectionReader(r, 0, r.count*entrySize)); err != nil {
		return err
	}
	want, got := x.trailer(r), make([]byte, trailerSize)
	want = be.AppendUint32(want, crc32.Update(sum.Sum32(), castagnoli, want))
	if _, err := r.ReadAt(got, r.count*entrySize); err != nil || string(got) != string(want) {
		return cmp.Or(err, errStale)
	}
	return nil
}

// readable reports whether the file that was verified can still be read.
func (r run) readable() bool {
	_, err := r.ReadAt(make([]byte, trailerSize), r.count*entrySize)
	return err == nil
}

// newestBelow is [Index.NewestBelow] for one run.
func (r run) newestBelow(hash uint64, limit int64, block []byte, found []int64) (n int, err error) {
	at, rest, err := r.find(entry{hash, limit - 1}, block)
	if err == nil && len(rest) == 0 {
		rest, err = r.read(at, min(at+int64(len(block)/entrySize), r.count), block)
	}
	for ; len(rest) > 0 && n < len(found) && entryOf(rest).hash == hash; rest = rest[entrySize:] {
		found[n] = entryOf(rest).offset
		n++
	}
	return n, err
}

// oldestFrom is [Index.OldestFrom] for one run.
func (r run) oldestFrom(hash uint64, from int64, block []byte, found []int64) (n int, err error) {
	at, _, err := r.find(entry{hash, from - 1}, block)
	if err != nil {
		return 0, err
	}
	before, err := r.read(max(at-int64(len(block)/entrySize), 0), at, block)
	for i := len(before) - entrySize; i >= 0 && n < len(found) && entryOf(before[i:]).hash == hash; i -= entrySize {
		found[n] = entryOf(before[i:]).offset
		n++
	}
	return n, err
}

// read returns the entries from one position to another, in block.
func (r run) read(from, to int64, block []byte) ([]byte, error) {
	if from == to {
		return nil, nil
	}
	entries := block[:(to-from)*entrySize]
	if _, err := r.ReadAt(entries, from*entrySize); err != nil {
		return nil, err
	}
	return entries, nil
}

// find returns the position of the first entry that is not before target, and any entries
// from there on that block is left with. Hashes are spread evenly, so it interpolates,
// and mostly needs two reads.
func (r run) find(target entry, block []byte) (position int64, rest []byte, err error) {
	hash, window := target.hash, int64(len(block)/entrySize)
	low, high := int64(0), r.count // the position is at neither side of these
	lowHash, highHash := uint64(0), ^uint64(0)
	for step := 0; low < high; step++ {
		guess := (high - low) / 2 // many entries for one key make interpolation crawl
		if spread := highHash - lowHash; step < 4 && hash-lowHash < spread {
			hi, lo := bits.Mul64(hash-lowHash, uint64(high-low))
			share, _ := bits.Div64(hi, lo, spread)
			guess = int64(share)
		}
		at := max(min(low+guess-window/2, high-window), low)
		entries, err := r.read(at, min(at+window, high), block)
		if err != nil {
			return 0, nil, err
		}
		if last := entryOf(entries[len(entries)-entrySize:]); last.compare(target) < 0 {
			low, lowHash, rest = at+int64(len(entries)/entrySize), last.hash, nil
			continue
		}
		i := 0
		for entryOf(entries[i:]).compare(target) < 0 {
			i += entrySize
		}
		if i > 0 {
			return at + int64(i/entrySize), entries[i:], nil
		}
		high, highHash, rest = at, entryOf(entries).hash, entries
	}
	return high, rest, nil
}

// merged yields the entries of two runs in order, less those below start.
func merged(a, b run, start int64) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		left := [2]int64{a.count, b.count}
		readers := [2]*bufio.Reader{}
		for i, r := range []run{a, b} {
			readers[i] = bufio.NewReaderSize(io.NewSectionReader(r, 0, r.count*entrySize), 64<<10)
		}
		for left[0]+left[1] > 0 {
			first, side := entry{}, -1
			for i, r := range readers {
				if left[i] == 0 {
					continue
				}
				head, err := r.Peek(entrySize)
				if err != nil {
					yield(entry{}, err)
					return
				}
				if e := entryOf(head); side < 0 || e.compare(first) < 0 {
					first, side = e, i
				}
			}
			_, _ = readers[side].Discard(entrySize) // it has been peeked at
			left[side]--
			if first.offset >= start && !yield(first, nil) {
				return
			}
		}
	}
}
