package fuzz

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/engine/config"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

const sampleTopic = "t"

func partitionFile(name string) string { return filepath.Join(catalog.DirName(sampleTopic, 0), name) }

// storeFiles is a store's contents, by path from its root.
type storeFiles map[string][]byte

func readStoreFiles(t testing.TB, dir string) storeFiles {
	t.Helper()
	files := storeFiles{}
	noError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[filepath.FromSlash(path)], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return files
}

// write returns a new directory with the files in it.
func (files storeFiles) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range files {
		path := filepath.Join(dir, name)
		noError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		noError(t, os.WriteFile(path, data, 0o600))
	}
	return dir
}

func (files storeFiles) wantUnchanged(t testing.TB, dir string) {
	t.Helper()
	if !maps.EqualFunc(readStoreFiles(t, dir), files, bytes.Equal) {
		t.Fatal("the store's files have changed")
	}
}

// withStore runs use on the store in dir, unless that does not open.
func withStore(t testing.TB, dir string, readOnly bool, use func(*log.Store)) error {
	t.Helper()
	s, err := log.Open(dir, log.Options{ReadOnly: readOnly, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { noError(t, s.Close()) }()
	use(s)
	return nil
}

func withPartition(t testing.TB, dir string, readOnly bool, use func(*log.Partition)) error {
	t.Helper()
	return withStore(t, dir, readOnly, func(s *log.Store) {
		topic, err := s.Topic(sampleTopic)
		noError(t, err)
		use(topic.Partitions()[0])
	})
}

// closedStore is a store of one partition, and what it holds.
type closedStore struct {
	files   storeFiles
	records []log.Record
	bases   []int64 // of its segments
}

// emptyStore has fixed ids, so that an input made from its files means the same
// in every process.
func emptyStore(t testing.TB) storeFiles {
	c := catalog.Catalog{Store: catalog.ID{1}}
	c.Put(catalog.Topic{
		Name: sampleTopic, ID: catalog.ID{2}, Partitions: 1, Creating: true,
		Settings: config.Settings{Sync: "manual", SegmentBytes: 900, IndexInterval: 100},
	})
	listed, err := c.Marshal()
	noError(t, err)
	dir := storeFiles{catalog.FileName: listed}.write(t)
	noError(t, withPartition(t, dir, false, func(*log.Partition) {}))
	return readStoreFiles(t, dir)
}

// sampleStore has two segments, with several entries in each index.
func sampleStore(t testing.TB) closedStore {
	var s closedStore
	dir := emptyStore(t).write(t)
	noError(t, withPartition(t, dir, false, func(p *log.Partition) {
		for i := range 16 {
			first := len(s.records)
			for n := first; n <= first+i%3; n++ {
				millis := sampleMillis + int64(n+n*7%5*3) // rising, but not in order
				s.records = append(s.records, log.Record{Offset: int64(n), Time: time.UnixMilli(millis), Value: fmt.Append(nil, "value ", n)})
			}
			noError(t, p.AppendAt(int64(first), s.records[first:]...))
		}
	}))
	s.files = readStoreFiles(t, dir)
	for _, r := range s.records {
		if _, ok := s.files[partitionFile(segment.Name(r.Offset, segment.Log))]; ok {
			s.bases = append(s.bases, r.Offset)
		}
	}
	if len(s.bases) != 2 {
		t.Fatalf("the sample store has segments %v, want two", s.bases)
	}
	return s
}

// readPastDamage reads all that can be read, and checks that it never stands
// still or goes back. The error is one that cannot be skipped.
func readPastDamage(t testing.TB, p *log.Partition, uncommitted bool) (recs []log.Record, damages []log.CorruptError, err error) {
	t.Helper()
	floor, _ := p.Bounds()
	end := endOf(p, uncommitted)
	r := p.NewReader(log.Oldest, log.ReadOptions{Uncommitted: uncommitted, OnDamage: func(damage *log.CorruptError) bool {
		damages = append(damages, *damage)
		if len(damages) > 100_000 {
			t.Fatalf("the reader is stuck at %v", damage)
		}
		return true
	}})
	for {
		polled, err := r.Poll()
		if len(polled) == 0 {
			return recs, damages, err
		}
		for _, rec := range polled {
			if rec.Offset < floor || rec.Offset >= end {
				t.Fatalf("got offset %d, want one from %d and below %d", rec.Offset, floor, end)
			}
			recs, floor = append(recs, rec), rec.Offset+1
		}
	}
}

// endOf returns where reads end. Only uncommitted ones go past an open transaction.
func endOf(p *log.Partition, uncommitted bool) int64 {
	if uncommitted {
		return p.NewReader(log.Newest, log.ReadOptions{Uncommitted: true}).Offset()
	}
	_, end := p.Bounds()
	return end
}
