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
	mu   sync.Mutex
	w    *record.LogWriter
	path string
	options
	closed bool
}

func openPebble(dir string, o options) (journal, error) {
	path := filepath.Join(dir, "wal")
	return newPebble(must(vfs.Default.Create(path, vfs.WriteCategoryUnspecified)), path, o), nil
}

// recyclePebble overwrites a file that is on the disk already, as Pebble's database
// does once it has an old log to spare.
func recyclePebble(dir string, o options) (journal, error) {
	old, path := must(os.Create(filepath.Join(dir, "old"))), filepath.Join(dir, "wal")
	// A quarter more than the values leaves room for their headers.
	for range max(pebbleAhead, o.totalBytes*5/4) / 4096 {
		must(old.Write(make([]byte, 4096)))
	}
	check(errors.Join(old.Sync(), old.Close()))
	return newPebble(must(vfs.Default.ReuseForWrite(old.Name(), path, vfs.WriteCategoryUnspecified)), path, o), nil
}

const pebbleAhead = 4 << 20

func newPebble(f vfs.File, path string, o options) *pebbleLog {
	// Pebble's own file type preallocates and uses fdatasync, as its database does.
	f = vfs.NewSyncingFile(f, vfs.SyncingFileOptions{PreallocateSize: pebbleAhead})
	w := record.NewLogWriter(f, 1, record.LogWriterConfig{WriteWALSyncOffsets: func() bool { return false }})
	return &pebbleLog{w: w, path: path, options: o}
}

func (p *pebbleLog) append(values [][]byte) error {
	if p.durable {
		return p.commit(values)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, v := range values {
		must(p.w.WriteRecord(v))
	}
	return nil
}

// commit has the last record ask for the sync and waits outside the lock, as
// Pebble's database does, so that writers share their syncs.
func (p *pebbleLog) commit(values [][]byte) (err error) {
	var done sync.WaitGroup
	done.Add(1)
	last := len(values) - 1
	p.mu.Lock()
	for _, v := range values[:last] {
		must(p.w.WriteRecord(v))
	}
	must(p.w.SyncRecord(values[last], &done, &err))
	p.mu.Unlock()
	done.Wait()
	return err
}

// sync ends the log: only Close syncs without adding a record.
func (p *pebbleLog) sync() error { return p.close() }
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
		if !p.owned {
			buf.Reset()
		} else if room := p.size + bytes.MinRead; buf.Available() < room {
			// Kept records share an allocation, as Furrow's do.
			buf = *bytes.NewBuffer(make([]byte, 0, max(chunk, room)))
		}
		start := buf.Len()
		must(buf.ReadFrom(next))
		visit(buf.Bytes()[start:])
	}
}
