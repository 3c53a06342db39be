package tail

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// ErrParked is a call that has done nothing, because the file could not be opened again.
var ErrParked = errors.New("cannot open the log file again")

// Park closes the descriptor for a while, without a sync. The bytes from position synced on
// may not be on disk. No Sync may be under way, and nothing may be written until
// [Writer.Resume].
//
// A write-back that fails meanwhile has no descriptor to report to. Linux tells the next
// one, unless it has dropped the file from its cache, and then the pages have gone too. So
// the next Sync reads those bytes back.
func (w *Writer) Park(synced int64) {
	w.closeWindow()
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
	vfs.CloseQuietly(w.file) // the next Sync reports whatever this would
	w.file = nil
	w.unwatched = byteRange{synced, w.size}
}

// IsParked reports whether the descriptor is closed.
func (w *Writer) IsParked() bool { return w.file == nil }

// Resume opens the descriptor again.
func (w *Writer) Resume() error {
	file, err := w.fsys.Open(w.path, vfs.Write)
	if err != nil {
		return err
	}
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
	w.file = file
	return nil
}

// withFile calls use with file, or else with a descriptor that it opens for that.
func (w *Writer) withFile(file vfs.File, use func(vfs.File) error) error {
	if file != nil {
		return use(file)
	}
	file, err := w.fsys.Open(w.path, vfs.Write)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrParked, err)
	}
	return errors.Join(use(file), file.Close())
}

// checkBatches requires a range of a log file to be intact batches.
func (w *Writer) checkBatches(file io.ReaderAt, r byteRange) error {
	if r.from >= r.to {
		return nil
	}
	scan := segment.Scanner{ReadSize: int(min(r.to-r.from, 256<<10))}
	scan.Reset(file, segment.Span{Position: r.from, End: r.to, GapsBelow: math.MaxInt64})
	for scan.Position < r.to {
		if _, err := scan.Next(); err != nil {
			return fmt.Errorf("%s: what was written has not reached the disk: %w", w.path, err)
		}
	}
	return nil
}
