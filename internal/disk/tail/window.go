package tail

import (
	"errors"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// window is a mapping of the file, with a helper goroutine that allocates and
// faults in the pages ahead of the appender. A full disk or the kernel's
// throttling then meets the helper in a system call, and not the appender in a
// page fault.
type window struct {
	mapping vfs.Mapping
	bytes   []byte

	// The appender's.
	asked    int64 // the file's size at the last request
	refillAt int64 // the size at which to make the next
	huge     bool
	wanted   int64 // how far the helper was asked to go

	requests chan stretch // closed to stop the helper
	stopping atomic.Bool
	stopped  chan struct{}

	ready   atomic.Int64 // from the appender's position up to here, stores do not fault
	failure atomic.Pointer[error]
}

type stretch struct{ from, to int64 }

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
		w.steer(int64(size), now)
		if w.window == nil {
			return nil
		}
	}
	if end > w.window.ready.Load() && !w.catchUp(end) {
		return nil
	}
	return w.window.bytes[w.size:w.size:end]
}

// catchUp prepares a few pages when the helper is behind, as it is when every
// processor is busy. That costs a small part of what the system calls for the
// same appends would, and unlike waiting it cannot meet a slow allocation.
func (w *Writer) catchUp(end int64) bool {
	win := w.window
	to := min(end+w.pace.leastWindow, w.extent.Load(), int64(len(win.bytes)))
	return to >= end && win.failure.Load() == nil && win.prepare(max(w.size, win.ready.Load()), to)
}

// prepare faults in a range that starts where the window is ready, or where the
// appender is.
func (win *window) prepare(from, to int64) bool {
	if from >= to {
		return true
	}
	if err := win.mapping.Populate(from, to-from); err != nil {
		win.failure.Store(&err)
		return false
	}
	for {
		if ready := win.ready.Load(); ready >= to || win.ready.CompareAndSwap(ready, to) {
			return true
		}
	}
}

// Advance takes note of a batch of that size in the last [Writer.Room].
func (w *Writer) Advance(size int) { w.size += int64(size) }

// steer opens, moves or closes the window, as the rate of appends suggests.
func (w *Writer) steer(n, now int64) {
	if w.window == nil {
		if !w.pace.count(n, now) || w.capacity-w.size < w.pace.leastWindow || !w.openWindow() {
			return
		}
		w.pace.since = now
	} else if w.pace.adjust(w.size-w.window.asked, now); w.pace.span == 0 || w.window.failure.Load() != nil {
		w.Rest()
		w.pace.span = 0
		return
	}
	win := w.window
	// A burst may end at any time, so what is prepared in vain is held to a
	// fraction of what has been written.
	w.pace.span = min(w.pace.span, max((w.size-w.opened)/4, w.pace.leastWindow))
	win.asked, win.refillAt = w.size, w.size+w.pace.span/8
	to := w.size + w.pace.span
	if step := stepWindows * w.pace.leastWindow; w.pace.span >= 2*step {
		to -= to % step
		if !win.huge {
			win.huge = true
			win.mapping.PreferHuge()
		}
	}
	to = min(to, int64(len(win.bytes)))
	if to <= win.wanted {
		return
	}
	select {
	case <-win.requests: // out of date
	default:
	}
	win.wanted = to
	win.requests <- stretch{w.size, to}
}

func (w *Writer) openWindow() bool {
	mapping, err := w.file.Map(w.capacity)
	if err != nil {
		w.pace = pace{}
		return false
	}
	w.window = &window{
		mapping: mapping, bytes: mapping.Bytes(),
		requests: make(chan stretch, 1), stopped: make(chan struct{}),
	}
	go w.help(w.window, w.pace.leastWindow)
	return true
}

// Rest closes the window and stops its helper. A busy stream opens another.
func (w *Writer) Rest() {
	win := w.window
	if win == nil {
		return
	}
	win.stopping.Store(true)
	close(win.requests)
	<-win.stopped
	vfs.CloseQuietly(win.mapping)
	w.window = nil

	// If the helper ran out of space or memory, the system calls that follow will tell,
	// and the next sync tells of a page that is lost. They would hide a shortened file.
	if failure := win.failure.Load(); failure != nil && errors.Is(*failure, errors.ErrUnsupported) {
		w.pace = pace{}
	} else if failure != nil && errors.Is(*failure, vfs.ErrFault) {
		w.sizing.Lock()
		_, w.broken = w.checkSize()
		if w.broken != nil {
			w.extent.Store(0) // so that the next Write looks
		}
		w.sizing.Unlock()
	}
}

// help prepares the stretches that the appender asks for, and lets go of the
// pages behind it.
func (w *Writer) help(win *window, leastWindow int64) {
	defer close(win.stopped)
	step := stepWindows * leastWindow
	released := int64(-1)
	for want := range win.requests {
		if err := w.allocate(want.to); err != nil {
			win.failure.Store(&err)
			return
		}
		for at := max(want.from, win.ready.Load()); at < want.to && !win.stopping.Load(); at = win.ready.Load() {
			if !win.prepare(at, min(at/step*step+step, want.to)) {
				return
			}
		}
		// Pages that stay mapped count as the process's memory, and cost a
		// TLB flush each when they are written back.
		behind := want.from / step * step
		if released >= 0 && behind > released {
			_ = win.mapping.Release(released, behind-released) // Close lets go of them at the latest
		}
		released = behind
	}
}
