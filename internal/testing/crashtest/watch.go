package crashtest

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/segment"
)

// watch sees every call of one store on its disk. It reports the changes that are
// forbidden, and lets other goroutines in, as a slow disk would. Its methods are
// safe for concurrent use.
type watch struct {
	report func(error)

	// The disk to go on from, if there was a crash, and when that was.
	image   *simfs.Disk
	crashed tick

	mu        sync.Mutex // guards the rest
	dice      *rand.Rand
	forbidden map[string]string // directories, and since when
	failing   string            // the directory in which a segment's sync is to fail
	hasFailed bool
}

func newWatch(disk *simfs.Disk, dice *rand.Rand, report func(error)) *watch {
	w := &watch{report: report, dice: dice, forbidden: map[string]string{}}
	disk.Intercept(w.intercept)
	return w
}

func (w *watch) intercept(call simfs.Call) error {
	if !call.Op.Changes() {
		return nil
	}
	for range w.turns() {
		runtime.Gosched()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for dir, when := range w.forbidden {
		if strings.HasPrefix(call.Path, dir+string(filepath.Separator)) {
			w.report(fmt.Errorf("%s, there is a %s", when, describe(call)))
		}
	}
	if call.Op == simfs.Sync && filepath.Dir(call.Path) == w.failing && strings.HasSuffix(call.Path, segment.Log) {
		w.failing, w.hasFailed = "", true
		return simfs.ErrIO
	}
	return nil
}

// turns returns how often a call gives way. It cannot sleep: the clock stands still
// while anybody waits for a lock.
func (w *watch) turns() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return oneOf(w.dice, 0, 0, 0, 1, 1, 2, 4, 30)
}

// forbid makes any change of a file below dir a broken promise.
func (w *watch) forbid(dir, when string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forbidden[dir] = when
}

func (w *watch) allow(dir string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.forbidden, dir)
}

// failSync has the next sync of a segment in dir fail.
func (w *watch) failSync(dir string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failing = dir
}

func (w *watch) hasFailedASync() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.hasFailed
}
