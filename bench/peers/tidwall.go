package main

import (
	"sync"

	"github.com/tidwall/wal"
)

type tidwallLog struct {
	mu    sync.Mutex
	l     *wal.Log
	batch wal.Batch
	last  uint64
}

// NoCopy serves owned scans too: the log drops a segment's buffer and never
// reuses it, so records that point into it stay valid.
func openTidwall(dir string, o options) (journal, error) {
	l, err := wal.Open(dir, &wal.Options{NoSync: !o.durable, NoCopy: true})
	return &tidwallLog{l: l}, err
}

func (t *tidwallLog) append(values [][]byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, v := range values {
		t.last++
		t.batch.Write(t.last, v)
	}
	return t.l.WriteBatch(&t.batch)
}
func (t *tidwallLog) sync() error  { return t.l.Sync() }
func (t *tidwallLog) close() error { return t.l.Close() }
func (t *tidwallLog) scan(visit func([]byte)) error {
	for i := range t.last {
		visit(must(t.l.Read(i + 1)))
	}
	return nil
}
