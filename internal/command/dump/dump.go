// Package dump lists what segment files hold, as they are on disk. It changes
// nothing, and goes on past damage.
package dump

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// kinds are the suffixes of the files that can be listed, in the order shown.
var kinds = []string{segment.Log, segment.Index, segment.TimeIndex, sidefile.TxnIndexSuffix}

// Options says what to list. The zero Options lists batches, as text.
type Options struct {
	Records bool  // each batch's records too
	Indexes bool  // a partition's indexes too
	From    int64 // leave out what lies wholly before this offset
	JSON    bool  // an object a line
}

// Dumper writes listings. It is not safe for concurrent use.
type Dumper struct {
	opts    Options
	out     printer
	damaged int
}

// New returns a Dumper to w. Call [Dumper.Finish] after the last listing.
func New(w io.Writer, opts Options) *Dumper {
	return &Dumper{opts: opts, out: newPrinter(w, opts.JSON)}
}

// Finish writes what is buffered, and returns how many damaged places were listed.
func (d *Dumper) Finish() (damaged int, err error) { return d.damaged, d.out.flush() }

// Path lists a partition's directory, or one file of a segment.
func (d *Dumper) Path(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return d.partition(ctx, path, surveyAround(path))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	}
	f := file{path: path, due: unknown}
	var named bool
	f.base, _, named = segment.ParseName(filepath.Base(path))
	// What follows the kind is a stage, as in .log.swap and .log.5120.lost.
	for _, part := range strings.Split(filepath.Base(path), ".")[1:] {
		if slices.Contains(kinds, "."+part) {
			f.kind = "." + part
		}
	}
	switch {
	case f.kind == "":
		return fmt.Errorf("%s is not one of a segment's files: %s", path, strings.Join(kinds, ", "))
	case !named && (f.kind == segment.Index || f.kind == segment.TimeIndex):
		return fmt.Errorf("%s counts offsets from its segment's first, so it needs its own name, such as %s", path, segment.Name(0, f.kind))
	}
	f.known = surveyAround(filepath.Dir(path))
	if filepath.Base(path) == segment.Name(f.base, f.kind) {
		f.due = f.base
	} else {
		f.known = storeView{partition: f.known.partition} // the file is no part of the log
	}
	_, err = d.file(ctx, f)
	return err
}

// unknown stands for an offset that nothing tells.
const unknown = -1

// file is one to list.
type file struct {
	path, kind string
	base       int64
	due        int64 // the offset with which a log should start, or unknown
	known      storeView
}

func (d *Dumper) partition(ctx context.Context, dir string, known storeView) error {
	files, err := segmentFiles(dir)
	if err != nil {
		return err
	}
	files = known.afterSwap(dir, files)
	slices.SortFunc(files, func(a, b file) int {
		return cmp.Or(cmp.Compare(a.base, b.base), slices.Index(kinds, a.kind)-slices.Index(kinds, b.kind))
	})
	logs := slices.DeleteFunc(slices.Clone(files), func(f file) bool { return f.kind != segment.Log })
	if len(logs) == 0 {
		return fmt.Errorf("no segment in %s; for a store's directory, name a TOPIC after it", dir)
	}
	var from int64
	for _, f := range logs {
		if f.base <= d.opts.From {
			from = f.base
		}
	}
	due := int64(unknown)
	if known.plan != nil && from == 0 {
		due = known.plan.Start
	}
	var unread error
	for _, f := range files {
		if f.base < from || f.kind != segment.Log && !d.opts.Indexes {
			continue
		}
		if f.kind == segment.Log && due != unknown && due < f.base {
			d.absent(filepath.Join(dir, segment.Name(due, segment.Log)), 0, due, f.base, known)
		}
		f.known, f.due = known, f.base
		next, err := d.file(ctx, f)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			d.out.print(note{head{"removed"}, f.path, 0, 0, "removed since the listing began"})
			next = unknown
		case errors.Is(err, logerr.ErrFormat):
			unread, next = errors.Join(unread, err), unknown
		case err != nil:
			return err
		}
		if f.kind == segment.Log {
			due = next
		}
	}
	if known.plan != nil && due != unknown && due < known.plan.End.Offset {
		d.absent(filepath.Join(dir, segment.Name(known.plan.End.Segment, segment.Log)), 0, due, known.plan.End.Offset, known)
	}
	return unread
}

// segmentFiles returns those of dir.
func segmentFiles(dir string) ([]file, error) {
	entries, err := os.ReadDir(dir)
	var files []file
	for _, e := range entries {
		if base, suffix, ok := segment.ParseName(e.Name()); ok && !e.IsDir() && slices.Contains(kinds, suffix) {
			files = append(files, file{path: filepath.Join(dir, e.Name()), kind: suffix, base: base})
		}
	}
	return files, err
}

// file lists f. For a log it returns the offset that is due after it, or unknown.
func (d *Dumper) file(ctx context.Context, f file) (next int64, err error) {
	src, err := os.Open(f.path)
	if err != nil {
		return unknown, err
	}
	defer func() { _ = src.Close() }() // only read, so a failed close loses nothing
	info, err := src.Stat()
	if err != nil {
		return unknown, err
	}
	d.out.print(fileEntry{head{"file"}, f.path, info.Size()})
	if f.kind == segment.Log {
		return d.batches(ctx, f, io.NewSectionReader(src, 0, info.Size()))
	}
	return unknown, d.index(ctx, f, io.NewSectionReader(src, 0, info.Size()))
}

// absent lists offsets that no batch covers, as a gap or else as damage.
func (d *Dumper) absent(path string, position, first, next int64, known storeView) {
	switch {
	case next <= d.opts.From:
	case known.mayLack(first, next) || known.refreshed().mayLack(first, next): // a live writer may have removed them
		d.out.print(gap{head{"gap"}, first, next})
	default:
		d.damage(path, &logerr.CorruptError{Position: position, First: first, Next: next, Reason: "these offsets are missing"})
	}
}

func (d *Dumper) damage(path string, e *logerr.CorruptError) {
	d.damaged++
	d.out.print(damage{head{"damage"}, path, e.Position, e.Length, e.First, e.Next, e.Reason})
}

// zerosFrom reports whether src holds nothing but zeros from position on.
func zerosFrom(src *io.SectionReader, position int64) (bool, error) {
	for chunk := make([]byte, 64<<10); ; position += int64(len(chunk)) {
		n, err := src.ReadAt(chunk, position)
		switch {
		case !isZero(chunk[:n]):
			return false, nil
		case errors.Is(err, io.EOF):
			return true, nil
		case err != nil:
			return false, err
		}
	}
}

func padding(path string, position, end int64) note {
	return note{head{"padding"}, path, position, end - position, "zeros: space allocated ahead"}
}
