package tail

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/furrow/furrow/internal/vfs"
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
	wanted   int64 // how far the helper was asked to go

	requests chan stretch // closed to stop the helper
	stopping atomic.Bool
	stopped  chan struct{}

	ready   atomic.Int64 // from the appender's position up to here, stores do not fault
	failure atomic.Pointer[error]
}

type stretch struct{ from, to int64 }

// Store appends the batch b, through the mapping if that is the faster way and
// it is ready, and otherwise as [Writer.Write] does. It never waits for the
// helper. The time is in milliseconds.
func (w *Writer) Store(b []byte, now int64) error {
	if len(b) > LargestMapped {
		return w.Write(b)
	}
	end := w.size + int64(len(b))
	if w.window == nil || end > w.window.refillAt {
		if err := w.steer(int64(len(b)), now); err != nil {
			return err
		}
	}
	if w.window == nil || end > w.window.ready.Load() {
		return w.Write(b)
	}
	to := w.window.bytes[w.size:end]
	err := vfs.Guard(func() {
		// The length goes last, so that a reader in another process finds
		// no batch here rather than half of one.
		const lengthAt, lengthEnd = 8, 12
		copy(to[lengthEnd:], b[lengthEnd:])
		*(*[lengthAt]byte)(to) = [lengthAt]byte(b)
		*(*[lengthEnd - lengthAt]byte)(to[lengthAt:]) = [lengthEnd - lengthAt]byte(b[lengthAt:])
	})
	if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrBroken, w.path, err)
	}
	w.size = end
	return nil
}

// steer opens, moves or closes the window, as the rate of appends suggests.
func (w *Writer) steer(n, now int64) error {
	if w.window == nil {
		if !w.pace.count(n, now) || w.capacity-w.size < w.pace.leastWindow || !w.openWindow() {
			return nil
		}
		w.pace.since = now
	} else {
		if failure := w.window.failure.Load(); failure != nil {
			return w.abandonWindow(*failure)
		}
		if w.pace.adjust(w.size-w.window.asked, now); w.pace.span == 0 {
			w.Rest()
			return nil
		}
	}
	win := w.window
	win.asked, win.refillAt = w.size, w.size+w.pace.span/4
	to := min(w.size+w.pace.span, int64(len(win.bytes)))
	if to <= win.wanted {
		return nil
	}
	select {
	case <-win.requests: // out of date
	default:
	}
	win.wanted = to
	win.requests <- stretch{w.size, to}
	return nil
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

// abandonWindow goes back to system calls after the helper has failed. Running
// out of space or memory is for them to confirm; a lost page is not.
func (w *Writer) abandonWindow(failure error) error {
	w.Rest()
	w.pace.span = 0
	switch {
	case errors.Is(failure, ErrBroken):
		return failure
	case errors.Is(failure, vfs.ErrFault):
		return fmt.Errorf("%w: %s: %w", ErrBroken, w.path, failure)
	case errors.Is(failure, errors.ErrUnsupported):
		w.pace = pace{}
	}
	return nil
}

// Rest closes the window and stops its helper. A busy stream opens another.
func (w *Writer) Rest() {
	if win := w.window; win != nil {
		win.stopping.Store(true)
		close(win.requests)
		<-win.stopped
		vfs.CloseQuietly(win.mapping)
		w.window = nil
	}
}

// help prepares the stretches that the appender asks for, and lets go of the
// pages behind it.
func (w *Writer) help(win *window, leastWindow int64) {
	defer close(win.stopped)
	step := 4 * leastWindow
	released := int64(-1)
	for want := range win.requests {
		err := w.allocate(want.to)
		for at := max(want.from, win.ready.Load()); err == nil && at < want.to && !win.stopping.Load(); {
			to := min(at/step*step+step, want.to)
			if err = win.mapping.Populate(at, to-at); err == nil {
				win.ready.Store(to)
			}
			at = to
		}
		if err != nil {
			win.failure.Store(&err)
			return
		}
		// Pages that stay mapped count as the process's memory, and cost a
		// TLB flush each when they are written back.
		behind := want.from / (2 * step) * (2 * step)
		if released >= 0 && behind > released {
			_ = win.mapping.Release(released, behind-released) // Close lets go of them at the latest
		}
		released = behind
	}
}
