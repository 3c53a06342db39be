// Package tail writes the end of a log file, by system call or through a
// mapping. Both paths write the same page cache, so they mix freely.
package tail

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// ErrBroken is a failure after which the file's contents are not known. Any
// other error leaves the file as it was.
var ErrBroken = errors.New("the log file is in an unknown state")

// How far ahead of the writes space is allocated: as much as this writer has
// written, within these bounds.
const (
	minAhead = 64 << 10
	maxAhead = 8 << 20
)

// Ahead says how a writer may prepare the space ahead of it.
type Ahead struct {
	MinBytes  int64 // the fewest bytes worth preparing; 0 where that is unsafe or of no use
	NoMapping bool
}

// Writer appends to one file. The caller serializes its methods, except that
// Sync may run beside any but Close.
type Writer struct {
	fsys     vfs.FS
	file     vfs.File // nil while it is parked; it changes under sizeMu
	path     string
	size     int64 // the bytes that hold batches
	opened   int64 // size when the file was opened
	capacity int64 // the size at which the caller means to move to another file

	// sizeMu guards broken and unwatched, and is held to change the file's size or to compare it
	// with extent.
	sizeMu    sync.Mutex
	broken    error
	unwatched byteRange    // was unsynced while there was no descriptor
	extent    atomic.Int64 // the file is at least this long, unless someone else shortened it

	noAllocate bool
	ahead      Ahead
	pace       pace
	window     *window // nil while appends are large or few
}

// Open opens the file at path to write from size on. With size 0 it creates
// the file if need be.
func Open(fsys vfs.FS, path string, size, capacity int64, ahead Ahead) (*Writer, error) {
	mode := vfs.Write
	if size == 0 {
		mode = vfs.Create
	}
	file, err := fsys.Open(path, mode)
	if err != nil {
		return nil, err
	}
	w := &Writer{fsys: fsys, file: file, path: path, size: size, opened: size, capacity: capacity, ahead: ahead}
	if !ahead.NoMapping {
		w.pace.minWindow = ahead.MinBytes
	}
	w.extent.Store(size)
	return w, nil
}

// InheritPace makes w go on at the pace of the writer that it replaces.
func (w *Writer) InheritPace(old *Writer) {
	w.pace.span, w.opened = old.pace.span, old.opened-old.size
}

// Size returns the number of bytes that hold batches.
func (w *Writer) Size() int64 { return w.size }

// HasAhead reports whether any space is allocated beyond the last batch.
func (w *Writer) HasAhead() bool { return w.extent.Load() > w.size }

// HasReserved reports whether the disk has set the space for n more bytes aside.
func (w *Writer) HasReserved(n int) bool {
	return w.ahead.MinBytes > 0 && w.size+int64(n) <= w.extent.Load()
}

// SetCapacity changes how far ahead of the writes the file may be extended.
func (w *Writer) SetCapacity(capacity int64) {
	w.closeWindow()
	w.capacity = capacity
}

// Write appends b by system call. A failure leaves none of it in the file.
func (w *Writer) Write(b []byte, priority space.Priority) error {
	end := w.size + int64(len(b))
	if end > w.extent.Load() {
		ahead := min(max(w.size-w.opened, minAhead), maxAhead)
		// Space ahead is only for speed: the write decides whether there is room.
		err := w.allocate(max(end, min(end+ahead, w.capacity)))
		if errors.Is(err, ErrBroken) {
			return err
		}
	}
	if err := space.WriteLog(w.file, priority, b, w.size); err != nil {
		if space.Refused(err) {
			return err
		}
		return w.undo(err)
	}
	w.size = end
	if end > w.extent.Load() {
		w.sizeMu.Lock()
		w.extent.Store(max(end, w.extent.Load()))
		w.sizeMu.Unlock()
	}
	return nil
}

// undo removes what a failed write left. The removal is synced, because a
// batch that lacks only zeros at its end would come back whole after a crash,
// although its append failed.
func (w *Writer) undo(cause error) error {
	err := w.Trim()
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		return fmt.Errorf("%w: %w; then, removing the fragment: %w", ErrBroken, cause, err)
	}
	return cause
}

// HandleFault handles a fault in the last [Writer.Room]. The disk may only be full, since
// allocated space is no longer reserved once a copy shares its blocks. Unless the error
// is [ErrBroken], the file is as it was, and a [Writer.Write] will tell.
func (w *Writer) HandleFault(fault error) error {
	w.closeWindow()
	w.pace.span = 0
	err := w.undo(fault)
	if errors.Is(err, ErrBroken) {
		return err
	}
	return nil
}

// allocate extends the file to at least end.
func (w *Writer) allocate(end int64) error {
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
	from := w.extent.Load()
	if end <= from {
		return nil
	}
	if _, err := w.checkSize(w.file); err != nil {
		return err
	}
	if w.noAllocate {
		return errors.ErrUnsupported
	}
	if err := w.file.Allocate(from, end-from); err != nil {
		w.noAllocate = errors.Is(err, errors.ErrUnsupported)
		return err
	}
	w.extent.Store(end)
	return nil
}

// checkSize notices a file that someone else has shortened, before growing it
// again would hide the hole. The caller holds sizeMu.
func (w *Writer) checkSize(file vfs.File) (int64, error) {
	if w.broken != nil {
		return 0, w.broken
	}
	size, err := file.Size()
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	if extent := w.extent.Load(); size < extent {
		return 0, fmt.Errorf("%w: %s was shortened from %d to %d bytes by someone else", ErrBroken, w.path, extent, size)
	}
	return size, nil
}

// CheckSize returns [ErrBroken] if someone else has shortened the file, which is not parked.
func (w *Writer) CheckSize() error {
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
	_, err := w.checkSize(w.file)
	return err
}

// Trim gives back the space beyond the last batch.
func (w *Writer) Trim() error {
	w.closeWindow()
	if w.IsParked() && !w.HasAhead() {
		return nil
	}
	w.sizeMu.Lock()
	defer w.sizeMu.Unlock()
	return w.withFile(w.file, func(file vfs.File) error {
		size, err := w.checkSize(file)
		if err != nil || size == w.size {
			return err
		}
		w.extent.Store(w.size)
		return file.Truncate(w.size)
	})
}

// Sync makes all that was appended before the call durable. Never call it again
// after it has failed, unless with [ErrParked].
func (w *Writer) Sync() error {
	w.sizeMu.Lock()
	open := w.file
	w.sizeMu.Unlock()
	return w.withFile(open, func(file vfs.File) error {
		w.sizeMu.Lock()
		unwatched := w.unwatched
		w.unwatched = byteRange{}
		_, err := w.checkSize(file)
		w.sizeMu.Unlock()
		if err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		return w.checkBatches(file, unwatched)
	})
}

// Close closes the file, which is not parked, without trimming or syncing it.
func (w *Writer) Close() error {
	w.closeWindow()
	return w.file.Close()
}
