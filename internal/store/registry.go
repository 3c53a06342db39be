package store

import (
	"maps"
	"slices"
	"sync"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// Registry is a store's topics. It is safe for concurrent use.
type Registry struct {
	// mu guards the rest. Reads never take it, and an append only to make room in a full store.
	mu     sync.Mutex
	set    *topicSet
	closed bool
}

// open holds mu against what it starts in the background.
func (r *Registry) open() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.set.env.ReadOnly {
		err = r.set.openReadOnly()
	} else {
		err = takeOver(r.set)
	}
	if err != nil {
		r.closed = true
		_ = r.set.close() // the first error is the one that matters
	}
	return err
}

func (r *Registry) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	r.closed = true
	if !r.set.env.ReadOnly {
		r.set.checkpointStarts()
		r.set.foldCatalog()
	}
	return r.set.close()
}

func (r *Registry) isClosed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed
}

// refreshLocked brings a read-only store up to date.
func (r *Registry) refreshLocked() error {
	switch {
	case r.closed:
		return logerr.ErrClosed
	case r.set.env.ReadOnly:
		_, err := r.set.reload()
		return err
	default:
		return nil
	}
}

// refreshTopicLocked is refreshLocked for a caller that needs only one topic.
func (r *Registry) refreshTopicLocked(name string) error {
	if !r.closed && r.set.env.ReadOnly && r.set.isFresh(name) {
		return nil
	}
	return r.refreshLocked()
}

func (r *Registry) writableLocked() error {
	switch {
	case r.closed:
		return logerr.ErrClosed
	case r.set.env.ReadOnly:
		return logerr.ErrReadOnly
	default:
		return nil
	}
}

// Writable fails if the store is closed or read-only.
func (r *Registry) Writable() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writableLocked()
}

// change calls do with the topics of a writable store, and mu held.
func (r *Registry) change(do func(*topicSet) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.writableLocked(); err != nil {
		return err
	}
	return do(r.set)
}

// Lookup returns the topic of that name, or ErrNotFound.
func (r *Registry) Lookup(name string) (*Topic, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.refreshTopicLocked(name); err != nil {
		return nil, err
	}
	t := r.set.topics[name]
	if t == nil || name == catalog.StateTopic {
		return nil, logerr.ErrNotFound
	}
	if !r.set.env.ReadOnly {
		t.startUpkeep()
	}
	return t, nil
}

// startUpkeep tells a writable topic's partitions that the program accepts their settings.
func (t *Topic) startUpkeep() {
	if t.lookedUp {
		return
	}
	t.lookedUp = true
	for _, p := range t.Layout().Partitions {
		p.writable.Cleaner.Jobs.LookedUp()
	}
}

// List returns the topics in the order of their names, without the state topic.
func (r *Registry) List() []*Topic {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.refreshLocked()
	if err != nil && !r.closed {
		r.set.env.Logger.Warn("cannot look for new topics", "store", r.set.disks.main, "error", err)
	}
	return r.set.sorted()
}

// withIDs returns the topics that have one of the ids, in the order of their names. It
// does not bring a read-only store up to date.
func (r *Registry) withIDs(ids [][16]byte) []*Topic {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := map[*Topic]bool{}
	for _, id := range ids {
		if t := r.set.byID[id]; t != nil {
			found[t] = true
		}
	}
	return slices.SortedFunc(maps.Keys(found), byName)
}

// allPartitions includes the state log.
func (r *Registry) allPartitions() []*Partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	return partitionsOf(slices.Collect(maps.Values(r.set.topics)))
}

// Ensure durably creates a topic, or gives it that Config.
func (r *Registry) Ensure(name string, cfg Config) (*Topic, error) {
	return r.define(name, cfg, (*topicSet).ensure)
}

// Create durably creates a topic, unless there is one of that name.
func (r *Registry) Create(name string, cfg Config) (*Topic, error) {
	return r.define(name, cfg, (*topicSet).create)
}

// define checks a name and a Config, and returns the topic that apply leaves under the name.
func (r *Registry) define(name string, cfg Config, apply func(*topicSet, string, Config) error) (t *Topic, err error) {
	err = r.change(func(s *topicSet) error {
		if err := catalog.CheckName(name); err != nil {
			return err
		}
		if err := cfg.Validate(); err != nil {
			return err
		}
		if err := apply(s, name, cfg); err != nil {
			return err
		}
		t = s.topics[name]
		return nil
	})
	return t, err
}

// AddPartitions durably adds n partitions to a topic.
func (r *Registry) AddPartitions(t *Topic, n int) error {
	return r.change(func(s *topicSet) error { return s.addPartitions(t, n) })
}

// Delete durably deletes a topic.
func (r *Registry) Delete(name string) error {
	return r.change(func(s *topicSet) error { return s.delete(name) })
}

// Epoch returns how often a writer has taken the store over.
func (r *Registry) Epoch() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.refreshLocked() // the epoch last known is the best there is
	return int(r.set.catalog.Epoch)
}

// checkpointStart does nothing in a closed store, since Close has done it.
func (r *Registry) checkpointStart(p *Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.set.checkpointStart(p)
	}
}

// refreshedStateLog returns nil until the writer has needed one.
func (r *Registry) refreshedStateLog() (*Partition, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.refreshTopicLocked(catalog.StateTopic); err != nil {
		return nil, err
	}
	return r.set.stateLog(), nil
}
