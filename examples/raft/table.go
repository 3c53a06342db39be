package main

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"strings"
	"sync"

	"github.com/hashicorp/raft"
)

// table is the state that the cluster replicates: a raft.FSM whose commands are
// "key=value". The zero table is empty, and it is safe for concurrent use.
type table struct {
	mu   sync.Mutex // guards rows
	rows map[string]string
}

func (t *table) contents() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.rows)
}

func (t *table) Apply(entry *raft.Log) any {
	key, value, _ := strings.Cut(string(entry.Data), "=")
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rows == nil {
		t.rows = map[string]string{}
	}
	t.rows[key] = value
	return nil
}

func (t *table) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot(t.contents()), nil
}

func (t *table) Restore(r io.ReadCloser) error {
	var rows map[string]string
	if err := json.NewDecoder(r).Decode(&rows); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows = rows
	return nil
}

type snapshot map[string]string

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := json.NewEncoder(sink).Encode(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
