package writer

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// Pool bounds how many of a store's partitions have a file open for writing. It is safe
// for concurrent use.
type Pool struct {
	limit int
	over  atomic.Bool

	mu   sync.Mutex
	open []*Writer // in the order in which they opened theirs
}

// NewPool returns a bound of limit partitions.
func NewPool(limit int) *Pool { return &Pool{limit: limit} }

func (p *Pool) set(w *Writer, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = slices.DeleteFunc(p.open, func(other *Writer) bool { return other == w })
	if open {
		p.open = append(p.open, w)
	}
	p.over.Store(len(p.open) > p.limit)
}

// closeExcess has writers close their files until the bound holds. Each exported method
// that can open a file ends with it, once it holds no writer's lock.
func (p *Pool) closeExcess() {
	for p.over.Load() {
		p.closeOldest()
	}
}

func (p *Pool) closeOldest() {
	p.mu.Lock()
	var oldest *Writer
	if len(p.open) > p.limit {
		oldest = p.open[0]
	}
	p.mu.Unlock()
	if oldest != nil {
		oldest.yieldFiles()
	}
}

// yieldFiles syncs first, since an open descriptor is how we would hear of a failed
// write-back.
func (w *Writer) yieldFiles() {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log.trim()
	_ = w.syncPaused() // the partition has failed, and says so
	w.log.closeFiles()
}

// setFile counts a file that has been opened for writing, and makes it the active one.
func (a *appender) setFile(file *tail.Writer) {
	if a.file == nil {
		a.env.Pool.set(a.owner, true)
	}
	a.file = file
	a.dir.Pool.Reserve(1)
}

func (s *shared) closeFile(file *tail.Writer) {
	vfs.CloseQuietly(file) // all that matters has been synced, or has failed
	s.dir.Pool.Reserve(-1)
}

// closeFiles closes all that is open for writing. No sync may be under way.
func (a *appender) closeFiles() {
	for _, r := range a.rolled {
		a.closeFile(r.file)
	}
	if a.parent != nil {
		vfs.CloseQuietly(a.parent)
	}
	if a.file != nil {
		a.closeFile(a.file)
	}
	a.rolled, a.parent, a.file, a.scratch, a.gathered = nil, nil, nil, nil, nil
	a.env.Pool.set(a.owner, false)
}
