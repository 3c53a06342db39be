// Package producers loads and saves the sequences of a partition's idempotent
// producers. They are loaded at their first use, from their file and the batches after
// it. They are saved before any of those batches is removed, and once those are many.
package producers

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
)

// Producers is safe for concurrent use.
type Producers struct {
	id     sidefile.Identity
	dir    *segfile.Dir
	view   *view.View
	writer *writer.Writer
	txns   *txn.Tracker
	space  *space.Space
	saved  atomic.Int64 // the file covers the batches below
	loaded atomic.Bool  // changes under mu

	// mu is read-locked to use the writer's table of sequences, and write-locked to load
	// or drop it. It guards snapshot and broker.
	mu       sync.RWMutex
	snapshot int64 // see recovery.Plan
	broker   sidefile.Broker

	// saveMu allows one save at a time, or an older table could replace a newer one's
	// file. It comes after mu.
	saveMu sync.Mutex
}

// New returns the producers of the log that a plan has recovered.
func New(plan *recovery.Plan, v *view.View, w *writer.Writer, txns *txn.Tracker, room *space.Space) *Producers {
	return &Producers{id: plan.Source.ID, dir: v.Dir(), view: v, writer: w, txns: txns, space: room, snapshot: plan.Snapshot, broker: plan.Broker}
}

func (p *Producers) path() string { return filepath.Join(p.dir.Path, sidefile.ProducersName) }

// exist reports whether the log may ever have had an idempotent append.
func (p *Producers) exist() bool { return p.txns.Marks().SequencedBelow > 0 }

// WhileLoaded calls do while the writer has the sequences.
func (p *Producers) WhileLoaded(do func() error) error {
	for {
		if done, err := p.ifLoaded(do); done {
			return err
		}
		if err := p.Load(); err != nil {
			return err
		}
	}
}

func (p *Producers) ifLoaded(do func() error) (bool, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if !p.loaded.Load() {
		return false, nil
	}
	return true, do()
}

// WithoutLoading calls do while the sequences are neither being loaded nor dropped, so
// that it may append batches of any producer.
func (p *Producers) WithoutLoading(do func() error) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return do()
}

// Load gives the writer the sequences, unless it has them.
func (p *Producers) Load() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.load()
}

// load needs mu write-locked.
func (p *Producers) load() error {
	if p.loaded.Load() {
		return nil
	}
	end := min(p.txns.Marks().SequencedBelow, p.view.End())
	stored, _, err := p.read()
	if err != nil {
		return p.dir.Name(err)
	}
	sequences, now := txn.NewSequences(stored.All), time.Now().UnixMilli()
	if err := p.catchUp(sequences, stored.Next, end, now); err != nil {
		return err
	}
	if sequences.Len() == 0 && stored.Next == 0 {
		p.txns.NoneSequenced() // they were only assumed, and need not be searched for again
	}
	p.space.SetProducers(p.dir.Path, sequences.Len(), len(stored.All))
	p.writer.SetSequences(sequences)
	p.saved.Store(stored.Next)
	p.loaded.Store(true)
	return nil
}

// read returns what the file says of the log as it is, and whether it says more.
func (p *Producers) read() (stored sidefile.Producers, rewound bool, err error) {
	data, readErr := sidefile.ReadProducers(p.dir.FS, p.path())
	stored, ok, parseErr := sidefile.ParseProducers(data)
	if err := cmp.Or(vfs.IgnoreMissing(readErr), parseErr); err != nil {
		return stored, false, fmt.Errorf("%s: %w", sidefile.ProducersName, err)
	}
	stored, rewound = p.rewindToBroker(stored)
	if ok && stored.Identity == p.id && stored.Next <= p.view.End() {
		return stored, rewound, nil
	}
	if readErr == nil {
		p.dir.Logger.Warn("the file of producers is garbled, so only those with appends in the log are known", "file", p.path())
	}
	return sidefile.Producers{}, false, nil
}

// Save makes the file cover the batches below an offset, so that they can be removed.
func (p *Producers) Save(below int64) error {
	if !p.exist() {
		return nil
	}
	return p.WhileLoaded(func() error { return p.save(below) })
}

// save needs the sequences loaded.
func (p *Producers) save(below int64) error {
	p.saveMu.Lock()
	defer p.saveMu.Unlock()
	var all []sidefile.Producer
	var end int64
	p.writer.WithSequences(func(s *txn.Sequences, next int64) {
		if saved := p.saved.Load(); saved >= min(below, p.txns.Marks().SequencedBelow) || s.Len() == 0 && saved == 0 {
			return
		}
		s.Expire(time.Now().Add(-writer.ProducerAge).UnixMilli())
		all, end = s.All(), next
	})
	if end == 0 {
		return nil
	}
	if err := p.writer.SyncWritten(end); err != nil {
		return err
	}
	return p.write(all, end)
}

func (p *Producers) write(all []sidefile.Producer, next int64) error {
	txn.SortProducers(all)
	data := sidefile.Producers{Identity: p.id, Next: next, All: all}.Marshal()
	if err := vfs.Replace(p.dir.FS, p.path(), data); err != nil {
		return p.dir.Name(err)
	}
	p.saved.Store(next)
	p.space.SetProducers(p.dir.Path, len(all), len(all))
	return nil
}

// Rewinder is the right to take the sequences back, during one call of
// [Producers.BlockIdempotentAppends].
type Rewinder struct{ p *Producers }

// BlockIdempotentAppends calls do while no idempotent append is under way.
func (p *Producers) BlockIdempotentAppends(do func(Rewinder) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exist() {
		if err := p.load(); err != nil {
			return err
		}
	}
	return do(Rewinder{p})
}

// Rewind comes before the log is truncated at next. Should that not happen, the batches
// from there on bring the sequences forward again.
func (r Rewinder) Rewind(log writer.Paused, next int64) error {
	p, sequences := r.p, log.TakeSequences()
	p.loaded.Store(false)
	if sequences == nil || sequences.Len() == 0 && p.saved.Load() == 0 {
		return nil
	}
	all := sequences.All()
	for i := range all {
		all[i] = txn.Rewind(all[i], next)
	}
	p.snapshot, p.broker.Diverged = 0, 0
	return p.write(all, min(next, log.Next()))
}

// Close saves the sequences, which spares the next open some reading, no more.
func (p *Producers) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.loaded.Load() {
		_ = p.save(txn.MaxOffset)
	}
	p.space.SetProducers(p.dir.Path, 0, 0)
}
