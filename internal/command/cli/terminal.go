package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/furrow/furrow/internal/command/link"
)

// progressInterval is also the wait before the first report, so that quick work shows none.
const progressInterval = 250 * time.Millisecond

// readsTerminal reports whether a person types what r gives.
func readsTerminal(r io.Reader) bool {
	if remote, ok := r.(*link.Stream); ok {
		return remote.Terminal
	}
	f, ok := r.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// writesTerminal reports whether a terminal interprets what w is given.
func writesTerminal(w io.Writer) bool {
	r, ok := w.(io.Reader)
	return ok && readsTerminal(r)
}

// writesRegularFile reports whether w is a file on disk, as opposed to a pipe or device.
func writesRegularFile(w io.Writer) bool {
	if remote, ok := w.(*link.Stream); ok {
		return remote.RegularFile
	}
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// showProgress keeps describe's answer on one line of stderr, if that is a
// terminal, until stop erases it. describe is called from another goroutine.
func showProgress(stderr io.Writer, describe func() string) (stop func()) {
	if !writesTerminal(stderr) {
		return func() {}
	}
	done := make(chan struct{})
	var painter sync.WaitGroup
	painter.Go(func() {
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		// Padding erases the previous text without escape codes, which not every console knows.
		width := 0
		for {
			select {
			case <-ticker.C:
				text := describe()
				width = max(width, len(text))
				notify(stderr, fmt.Sprintf("\r%-*s", width, text))
			case <-done:
				if width > 0 {
					notify(stderr, fmt.Sprintf("\r%*s\r", width+len("^C"), ""))
				}
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		painter.Wait()
	})
}

// showBytes is showProgress for work that reports how many bytes it has done.
func showBytes(stderr io.Writer, verb string) (progress func(done, total int64), stop func()) {
	var soFar, all atomic.Int64
	stop = showProgress(stderr, func() string { return roughSize(soFar.Load()) + " of " + roughSize(all.Load()) + " " + verb })
	return func(done, total int64) {
		all.Store(total)
		soFar.Store(done)
	}, stop
}
