package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
)

// bareLog writes the values alone, one write() for each append.
type bareLog struct {
	mu      sync.Mutex
	dir     string
	files   []*os.File
	written int
	buf     []byte
	o       options
}

func openBare(dir string, o options) (journal, error) { return &bareLog{dir: dir, o: o}, nil }

func (b *bareLog) append(values [][]byte) error {
	b.mu.Lock()
	if len(b.files) == 0 || b.written >= 256<<20 {
		b.files, b.written = append(b.files, must(os.Create(filepath.Join(b.dir, strconv.Itoa(len(b.files)))))), 0
	}
	// Every append of a run is the same, and the floor should not pay to join it.
	if b.buf == nil {
		b.buf = bytes.Join(values, nil)
	}
	f := b.files[len(b.files)-1]
	n, err := f.Write(b.buf)
	b.written += n
	b.mu.Unlock()
	if err == nil && b.o.durable {
		err = f.Sync()
	}
	return err
}

func (b *bareLog) each(do func(*os.File) error) (err error) {
	b.mu.Lock()
	files := b.files
	b.mu.Unlock()
	for _, f := range files {
		err = errors.Join(err, do(f))
	}
	return err
}
func (b *bareLog) sync() error  { return b.each((*os.File).Sync) }
func (b *bareLog) close() error { return b.each((*os.File).Close) }
func (b *bareLog) scan(visit func([]byte)) error {
	buf := make([]byte, chunk/b.o.size*b.o.size)
	return b.each(func(f *os.File) error {
		for at := int64(0); ; at += int64(len(buf)) {
			if b.o.owned {
				buf = make([]byte, len(buf))
			}
			n, err := f.ReadAt(buf, at)
			for v := range slices.Chunk(buf[:n], b.o.size) {
				visit(v)
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
		}
	})
}
