package keyindex

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/log/logerr"
)

// Keys keeps a writable partition's index up with its log. It is safe for concurrent use.
type Keys struct {
	Locks Locks

	view     *view.View
	writer   *writer.Writer
	settings *config.Current
	hasFiles atomic.Bool // or may have

	mu     sync.RWMutex // guards the two below
	index  *Index       // nil until it is loaded
	reader *view.Reader // feeds the index
}

// NewKeys returns the keys of a log, which load their index at its first use.
func NewKeys(v *view.View, w *writer.Writer, settings *config.Current) *Keys {
	return &Keys{view: v, writer: w, settings: settings}
}

// search is [Index.search] in an index that has reached the end. Reach is that end.
func (k *Keys) search(q query, found []int64) (n int, reach int64, err error) {
	n, reach, err = k.searchIfCurrent(q, found)
	if reach >= 0 && err == nil {
		return n, reach, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for range 2 {
		if err != nil {
			k.unload() // loading checks the files again
		}
		if err = k.catchUp(); err == nil {
			n, err = k.index.search(q, found)
		}
		if err == nil {
			return n, k.index.Next(), nil
		}
	}
	return 0, 0, err
}

// searchIfCurrent returns a reach of -1 if the index is not.
func (k *Keys) searchIfCurrent(q query, found []int64) (n int, reach int64, err error) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if k.index == nil || k.index.Next() < k.view.End() || k.view.CheckOpen() != nil {
		return 0, -1, nil
	}
	n, err = k.index.search(q, found)
	return n, k.index.Next(), err
}

// catchUp brings the index up to the end. It needs mu, as do writeRun, unload and discard.
func (k *Keys) catchUp() error {
	v := k.view
	if err := v.CheckOpen(); err != nil {
		return err
	}
	if k.index == nil {
		index, err := Load(v.Dir(), k.writer.Truncations(), v.Start(), v.Durable())
		if err != nil {
			return v.Dir().Name(err)
		}
		k.index = index
	}
	if k.reader == nil {
		k.reader = v.NewReader(k.index.Next(), view.ReadOptions{Reuse: true, Uncommitted: true})
	}
	for end, canFlush := v.End(), true; k.index.Next() < end; {
		recs, err := k.reader.Poll()
		if start := v.Start(); errors.Is(err, logerr.ErrOutOfRange) && k.reader.Offset() < start {
			k.reader.SetOffset(start)
		} else if err != nil {
			return err
		}
		for i := range recs {
			k.index.Add(recs[i].Key, recs[i].Offset)
		}
		k.index.Reach(k.reader.Offset())
		if k.index.Full() && canFlush {
			// Lookups work from the heap meanwhile, and Maintain reports the failure.
			canFlush = k.writeRun() == nil
		}
	}
	return nil
}

func (k *Keys) writeRun() error {
	if err := k.writer.SyncWritten(k.index.Next()); err != nil {
		return err
	}
	return k.view.Dir().Name(k.index.Flush(k.view.Start()))
}

func (k *Keys) unload() {
	if k.index != nil {
		k.index.Close()
		k.index, k.reader = nil, nil
	}
}

func (k *Keys) discard() {
	if k.index != nil {
		k.index.Discard()
		k.index, k.reader = nil, nil
	}
}

// NeedsMaintenance reports whether there is an index, wanted or not.
func (k *Keys) NeedsMaintenance() bool {
	if k.settings.Get().KeyIndex {
		k.hasFiles.Store(true)
	}
	return k.hasFiles.Load()
}

// Maintain keeps the index near the end, so that a lookup has little to add, and removes
// one that is no longer wanted.
func (k *Keys) Maintain() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.settings.Get().KeyIndex {
		if err := k.catchUp(); err != nil || !k.index.Full() {
			k.reader = nil // its buffers are not worth keeping
			return err
		}
		return k.writeRun()
	}
	if !k.hasFiles.Load() {
		return nil
	}
	k.unload()
	_, err := Load(k.view.Dir(), 0, 0, -1) // with nothing durable, no file is of use
	k.hasFiles.Store(err != nil)
	return k.view.Dir().Name(err)
}

// Prune has the index rebuilt if most of its entries are for records that are gone,
// given how many are left below an offset.
func (k *Keys) Prune(left, below int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.index != nil && k.index.Len() > 2*(left+max(k.index.Next()-below, 0)) {
		k.discard()
	}
}

// DiscardIfTruncated calls do while lookups wait, and discards the index if do has
// truncated the log.
func (k *Keys) DiscardIfTruncated(do func() error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.writer.Truncations()
	err := do()
	if k.writer.Truncations() != before {
		k.discard()
	}
	return err
}

// Close saves the index, which spares the next open some reading, no more.
func (k *Keys) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.index != nil {
		_ = k.writeRun()
	}
	k.unload()
}
