package main

import (
	"sync"

	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

// raft-wal has no unsynced mode, so it is given files whose Sync does nothing.
type unsyncedFS struct{ types.VFS }
type unsyncedFile struct{ types.WritableFile }

func (unsyncedFile) Sync() error { return nil }
func (u unsyncedFS) Create(dir, name string, size uint64) (types.WritableFile, error) {
	f, err := u.VFS.Create(dir, name, size)
	return unsyncedFile{f}, err
}

type raftLog struct {
	mu   sync.Mutex
	w    *wal.WAL
	logs []*raft.Log
	last uint64
	read raft.Log
}

func openRaft(dir string, o options) (journal, error) {
	var files types.VFS = fs.New()
	if !o.durable {
		files = unsyncedFS{files}
	}
	w, err := wal.Open(dir, wal.WithSegmentFiler(segment.NewFiler(dir, files)))
	r := &raftLog{w: w}
	for range o.batch {
		r.logs = append(r.logs, new(raft.Log))
	}
	return r, err
}

func (r *raftLog) append(values [][]byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, v := range values {
		r.last++
		r.logs[i].Index, r.logs[i].Data = r.last, v
	}
	return r.w.StoreLogs(r.logs)
}
func (r *raftLog) sync() error  { return nil }
func (r *raftLog) close() error { return r.w.Close() }
func (r *raftLog) get(i int) ([]byte, error) {
	err := r.w.GetLog(uint64(i+1), &r.read)
	return r.read.Data, err
}
func (r *raftLog) scan(visit func([]byte)) error {
	for i := range int(r.last) {
		visit(must(r.get(i)))
	}
	return nil
}
