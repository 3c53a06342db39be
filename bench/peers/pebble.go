package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
)

type pebbleLog struct {
	mu              sync.Mutex
	w               *record.LogWriter
	path            string
	durable, closed bool
}

func openPebble(dir string, o options) (journal, error) {
	path := filepath.Join(dir, "wal")
	// Pebble's own file type preallocates and uses fdatasync, as its database does.
	f := vfs.NewSyncingFile(must(vfs.Default.Create(path, vfs.WriteCategoryUnspecified)), vfs.SyncingFileOptions{PreallocateSize: 4 << 20})
	w := record.NewLogWriter(f, 1, record.LogWriterConfig{WriteWALSyncOffsets: func() bool { return false }})
	return &pebbleLog{w: w, path: path, durable: o.durable}, nil
}

func (p *pebbleLog) append(values [][]byte) error {
	p.mu.Lock()
	for _, v := range values {
		must(p.w.WriteRecord(v))
	}
	p.mu.Unlock()
	if p.durable {
		return p.sync()
	}
	return nil
}

// sync joins the group commit with an empty record, which scan skips.
func (p *pebbleLog) sync() (err error) {
	var done sync.WaitGroup
	done.Add(1)
	p.mu.Lock()
	must(p.w.SyncRecord(nil, &done, &err))
	p.mu.Unlock()
	done.Wait()
	return err
}
func (p *pebbleLog) close() error {
	if p.closed {
		return nil
	}
	p.closed = true
	return p.w.Close()
}
func (p *pebbleLog) scan(visit func([]byte)) error {
	f := must(os.Open(p.path))
	defer func() { check(f.Close()) }()
	var buf bytes.Buffer
	for r := record.NewReader(f, 1); ; {
		next, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		buf.Reset()
		if must(buf.ReadFrom(next)) > 0 {
			visit(buf.Bytes())
		}
	}
}
