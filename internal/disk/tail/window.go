package tail

import (
	"errors"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// window is a mapping of the file around its end, with a helper goroutine that
// allocates and faults in the pages ahead of the appender. A full disk or the
// kernel's throttling then meets the helper in a system call, and not the appender
// in a page fault. All its positions are the file's.
type window struct {
	mapping vfs.Mapping
	bytes   []byte
	mapped  byteRange

	// Only the appender uses these.
	asked    int64 // the file's size at the last request
	refillAt int64 // the size at which to make the next
	huge     bool
	wanted   int64 // how far the helper was asked to go

	requests chan byteRange // closed to stop the helper
	stopping atomic.Bool
	stopped  chan struct{}

	ready   atomic.Int64 // from the appender's position up to here, stores do not fault
	failure atomic.Pointer[error]
}

type byteRange struct{ from, to int64 }

// Room returns an empty slice of the mapping, at the end of the file, with space
// for size bytes. It returns nil if the append should be a [Writer.Write]: the
// stream is not busy, or the space is not allocated yet. The time is in
// milliseconds.
//
// Fill the room under vfs.Guard, the batch's length last, and then call
// [Writer.Advance]; or leave it all zeros.
func (w *Writer) Room(size int, now int64) []byte {
	end := w.size + int64(size)
	if w.window == nil || end > w.window.refillAt {
		w.adjustWindow(int64(size), now)
		if w.window == nil {
			return nil
		}
	}
	if end > w.window.ready.Load() {
		caughtUp := w.catchUp(end)
		if !caughtUp {
			return nil
		}
	}
	at := w.size - w.window.mapped.from
	return w.window.bytes[at : at : at+int64(size)]
}

// catchUp prepares a few pages when the helper is behind, as it is when every
// processor is busy. That costs a small part of what the system calls for the
// same appends would, and unlike waiting it cannot meet a slow allocation.
func (w *Writer) catchUp(end int64) bool {
	win := w.window
	to := min(end+w.pace.minWindow, w.extent.Load(), win.mapped.to)
	return to >= end && win.failure.Load() == nil && win.prepare(max(w.size, win.ready.Load()), to)
}

// prepare faults in a range that starts where the window is ready, or where the
// appender is.
func (win *window) prepare(from, to int64) bool {
	if from >= to {
		return true
	}
	if err := win.mapping.Populate(from-win.mapped.from, to-from); err != nil {
		win.failure.Store(&err)
		return false
	}
	for {
		if ready := win.ready.Load(); ready >= to || win.ready.CompareAndSwap(ready, to) {
			return true
		}
	}
}

// Advance appends the batch of that size that was put in the last [Writer.Room].
func (w *Writer) Advance(size int) { w.size += int64(size) }

// adjustWindow opens, moves or closes the window, as the rate of appends suggests.
func (w *Writer) adjustWindow(n, now int64) {
	if w.window == nil {
		busy := w.pace.count(n, now)
		if !busy || w.capacity-w.size < w.pace.minWindow {
			return
		}
		w.pace.since = now
	} else {
		w.pace.adjust(w.size-w.window.asked, now)
		if w.pace.span == 0 || w.window.failure.Load() != nil {
			w.closeWindow()
			w.pace.span = 0
			return
		}
	}
	// A burst may end at any time, so what is prepared in vain is held to a
	// fraction of what has been written.
	w.pace.span = min(w.pace.span, max((w.size-w.opened)/4, w.pace.minWindow))
	if win := w.window; win != nil && w.isWindowUsedUp() {
		w.closeWindow()
		if win.failure.Load() != nil || w.capacity-w.size < w.pace.minWindow {
			w.pace.span = 0
			return
		}
	}
	if w.window == nil {
		w.openWindow()
	}
	if w.window != nil {
		w.refillWindow()
	}
}

// isWindowUsedUp reports whether the appender is about to run off the mapping.
func (w *Writer) isWindowUsedUp() bool {
	end := w.window.mapped.to
	return end < w.capacity && end-w.size < w.pace.span/4
}

// refillWindow asks the helper to prepare the span ahead of the appender.
func (w *Writer) refillWindow() {
	win := w.window
	win.asked, win.refillAt = w.size, w.size+w.pace.span/8
	to := w.size + w.pace.span
	if step := w.pace.step(); w.pace.span >= 2*step {
		to -= to % step
		if !win.huge {
			win.huge = true
			win.mapping.PreferHuge()
		}
	}
	to = min(to, win.mapped.to)
	if to <= win.wanted {
		return
	}
	select {
	case <-win.requests: // out of date
	default:
	}
	win.wanted = to
	win.requests <- byteRange{w.size, to}
}

// openWindow maps the end of the file and starts the helper. If the file cannot be
// mapped, this writer does not try again.
func (w *Writer) openWindow() {
	mapped := w.pace.mapped(w.size)
	mapped.to = min(mapped.to, w.capacity)
	mapping, err := w.file.Map(mapped.from, mapped.to-mapped.from)
	if err != nil {
		w.pace = pace{}
		return
	}
	w.window = &window{
		mapping: mapping, bytes: mapping.Bytes(), mapped: mapped,
		requests: make(chan byteRange, 1), stopped: make(chan struct{}),
	}
	go w.prefault(w.window, w.pace.step())
}

// closeWindow closes the window and stops its helper. A busy stream opens another.
func (w *Writer) closeWindow() {
	win := w.window
	if win == nil {
		return
	}
	win.stopping.Store(true)
	close(win.requests)
	<-win.stopped
	vfs.CloseQuietly(win.mapping)
	w.window = nil

	// If the helper ran out of space or memory, the next Write reports that, and the
	// next Sync reports a page that is lost. But a Write would extend a log file that
	// someone else has shortened, and so hide the hole: check the size now.
	if failure := win.failure.Load(); failure != nil && errors.Is(*failure, errors.ErrUnsupported) {
		w.pace = pace{}
	} else if failure != nil && errors.Is(*failure, vfs.ErrFault) {
		w.sizeMu.Lock()
		_, w.broken = w.checkSize(w.file)
		if w.broken != nil {
			w.extent.Store(0) // so that the next Write calls checkSize
		}
		w.sizeMu.Unlock()
	}
}

// prefault is the helper. It prepares the ranges that the appender asks for, and
// releases the pages behind it.
func (w *Writer) prefault(win *window, step int64) {
	defer close(win.stopped)
	released := int64(-1)
	for want := range win.requests {
		if err := w.allocate(want.to); err != nil {
			win.failure.Store(&err)
			return
		}
		for at := max(want.from, win.ready.Load()); at < want.to && !win.stopping.Load(); at = win.ready.Load() {
			prepared := win.prepare(at, min(at/step*step+step, want.to))
			if !prepared {
				return
			}
		}
		// Pages that stay mapped count as the process's memory, and cost a
		// TLB flush each when they are written back.
		behind := want.from / step * step
		if released >= 0 && behind > released {
			_ = win.mapping.Release(released-win.mapped.from, behind-released) // Close lets go of them at the latest
		}
		released = behind
	}
}
