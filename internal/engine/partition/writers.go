package partition

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// Writers bounds how many of a store's partitions have a file open for writing.
// It is safe for concurrent use.
type Writers struct {
	limit int
	over  atomic.Bool

	mu   sync.Mutex
	open []*Partition // in the order in which they opened theirs
}

// NewWriters returns a bound of limit partitions.
func NewWriters(limit int) *Writers { return &Writers{limit: limit} }

func (w *Writers) set(p *Partition, open bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = slices.DeleteFunc(w.open, func(other *Partition) bool { return other == p })
	if open {
		w.open = append(w.open, p)
	}
	w.over.Store(len(w.open) > w.limit)
}

// thin has partitions close their files until the bound holds. The caller holds
// no lock of any partition.
func (w *Writers) thin() {
	for w.over.Load() {
		w.mu.Lock()
		var oldest *Partition
		if len(w.open) > w.limit {
			oldest = w.open[0]
		}
		w.mu.Unlock()
		if oldest != nil {
			oldest.yieldWriter()
		}
	}
}

// yieldWriter syncs first, since an open descriptor is how we would hear of a
// failed write-back.
func (p *Partition) yieldWriter() {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trim()
	_ = p.syncHolding(true, unlocked{}) // the partition has failed, and says so
	p.closeWriter()
}

// opened counts a file that has been opened for writing.
func (p *Partition) opened(w *tail.Writer) {
	if p.writer == nil {
		p.env.Writers.set(p, true)
	}
	p.writer = w
	p.dir.Pool.Reserve(1)
}

func (p *Partition) closeFile(w *tail.Writer) {
	vfs.CloseQuietly(w) // all that matters has been synced, or has failed
	p.dir.Pool.Reserve(-1)
}

// closeWriter closes all that is open for writing. It needs syncMu and the
// append lock.
func (p *Partition) closeWriter() {
	for _, r := range p.rolled {
		p.closeFile(r.writer)
	}
	if p.parent != nil {
		vfs.CloseQuietly(p.parent)
	}
	if p.writer != nil {
		p.closeFile(p.writer)
	}
	p.rolled, p.parent, p.writer, p.scratch = nil, nil, nil, nil
	p.env.Writers.set(p, false)
}

// Trim implements space.Tenant.
func (p *Partition) Trim() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	hadAhead := p.writer != nil && p.writer.HasAhead()
	p.trim()
	return hadAhead
}
