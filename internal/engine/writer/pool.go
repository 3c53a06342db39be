package writer

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// Pool bounds how many of a store's partitions have a file open for writing, and how much
// their flushers do at once. It is safe for concurrent use.
type Pool struct {
	limit    int
	over     atomic.Bool
	flushers atomic.Int64
	turns    chan struct{} // a flusher needs one to sync, which takes a thread and may take a descriptor

	mu   sync.Mutex
	open []*Writer // in the order in which they opened theirs
}

// NewPool returns a bound of limit partitions.
func NewPool(limit int) *Pool {
	const maxTurns = 32
	return &Pool{limit: limit, turns: make(chan struct{}, min(max(limit/4, 1), maxTurns))}
}

func (p *Pool) add(w *Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open = append(p.open, w)
	p.over.Store(len(p.open) > p.limit)
}

func (p *Pool) remove(w *Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.open, w); i >= 0 {
		p.open = slices.Delete(p.open, i, i+1)
	}
	p.over.Store(len(p.open) > p.limit)
}

// saveInterval returns how often a recovery point that has moved is saved. That takes a sync
// or two, so busy partitions share 125 saves a second.
func (p *Pool) saveInterval() time.Duration {
	const perFlusher = 8 * time.Millisecond
	return max(turnEvery, time.Duration(p.flushers.Load())*perFlusher)
}

// write calls do under the append lock. If that has opened a file, another is closed in
// its place.
func (w *Writer) write(do func(log *appender)) {
	defer w.env.Pool.closeExcess()
	w.mu.Lock()
	defer w.mu.Unlock()
	do(&w.log)
}

// closeExcess has writers close their files until the bound holds. It takes their locks.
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

// yieldFiles closes the descriptors. That takes a sync only just after a roll.
func (w *Writer) yieldFiles() {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	log := &w.log
	switch {
	case log.file == nil || log.file.IsParked():
	case w.checkpoint.point.Segment == log.active.Base && log.parent == nil:
		log.file.Park(w.checkpoint.point.Position)
		w.dir.Pool.Reserve(-1)
		w.env.Pool.remove(w)
	default:
		log.trim()
		_ = w.syncPaused() // the partition has failed, and says so
		log.closeFiles()
	}
}

// setFile counts a file that has been opened for writing, and makes it the active one.
func (a *appender) setFile(file *tail.Writer) {
	if a.file == nil {
		a.env.Pool.add(a.owner)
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
	if a.file != nil && !a.file.IsParked() {
		a.closeFile(a.file)
	}
	a.rolled, a.parent, a.file, a.scratch, a.gathered = nil, nil, nil, nil, nil
	a.env.Pool.remove(a.owner)
}
