package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

var (
	allModes  = []log.SyncMode{log.SyncAlways, log.SyncPeriodic, log.SyncManual}
	allCodecs = []log.Codec{log.Uncompressed, log.Gzip, log.Snappy, log.LZ4, log.Zstd}
	quiet     = slog.New(slog.DiscardHandler)
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// sweep marks a test that works through many cases on one goroutine, which -short
// leaves to the full run.
func sweep(t *testing.T) {
	if testing.Short() {
		t.Skip("a long sweep")
	}
}

// errOf drops a call's first result.
func errOf[T any](_ T, err error) error { return err }

func openStore(t testing.TB, dir string, opts log.Options) *log.Store {
	t.Helper()
	if opts.Logger == nil {
		opts.Logger = quiet
	}
	s, err := log.Open(dir, opts)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// create opens a store in dir with a topic "t", and returns its first partition.
func create(t testing.TB, dir string, cfg log.Config) (*log.Store, *log.Partition) {
	t.Helper()
	s := openStore(t, dir, log.Options{})
	topic, err := s.EnsureTopic("t", cfg)
	check(t, err)
	return s, topic.Partitions()[0]
}

func reopen(t testing.TB, dir string, opts log.Options) (*log.Store, *log.Partition) {
	t.Helper()
	s := openStore(t, dir, opts)
	topic, err := s.Topic("t")
	check(t, err)
	return s, topic.Partitions()[0]
}

func value(text string) log.Record { return log.Record{Value: []byte(text)} }

func randomField(rng *rand.Rand, most int) []byte {
	if rng.IntN(8) == 0 {
		return nil
	}
	return seeded.Bytes(rng, rng.IntN(most+1)*min(rng.IntN(8), 1))
}

// randomRecord has a time that is often out of order, and sometimes none.
func randomRecord(rng *rand.Rand) log.Record {
	r := log.Record{Key: randomField(rng, 12), Value: randomField(rng, 200), Time: log.NoTime}
	if rng.IntN(10) > 0 {
		r.Time = time.UnixMilli(1_700_000_000_000 + rng.Int64N(1000))
	}
	for range rng.IntN(4) / 2 * rng.IntN(4) {
		r.Headers = append(r.Headers, log.Header{Key: fmt.Sprint("h", rng.IntN(3)), Value: randomField(rng, 9)})
	}
	return r
}

// fill appends random batches, and returns the records as they should read back.
func fill(t testing.TB, p *log.Partition, rng *rand.Rand, batches int) []log.Record {
	t.Helper()
	var all []log.Record
	for range batches {
		recs := make([]log.Record, 1+rng.IntN(3)/2*rng.IntN(40))
		for i := range recs {
			recs[i] = randomRecord(rng)
		}
		all = append(all, appendAll(t, p, recs...)...)
	}
	return all
}

// appendAll appends records that have a time, and returns them as they should
// read back.
func appendAll(t testing.TB, p *log.Partition, recs ...log.Record) []log.Record {
	t.Helper()
	first, err := p.Append(recs...)
	check(t, err)
	stored := make([]log.Record, len(recs))
	for i, r := range recs {
		r.Offset = first + int64(i)
		if r.Time.Equal(log.NoTime) {
			r.Time = time.Time{}
		}
		stored[i] = r
	}
	return stored
}

// drain returns what seq yields before its error.
func drain(seq iter.Seq2[log.Record, error]) ([]log.Record, error) {
	var recs []log.Record
	for r, err := range seq {
		if err != nil {
			return recs, err
		}
		recs = append(recs, r)
	}
	return recs, nil
}

func wantRecords(t testing.TB, got, want []log.Record) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d:\n got %+v\nwant %+v", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
}

func wantLog(t testing.TB, p *log.Partition, want []log.Record) {
	t.Helper()
	got, err := drain(p.Records(log.Oldest))
	check(t, err)
	wantRecords(t, got, want)
}

// wantLookups compares every Get, and OffsetAt for many times, with a scan of want.
func wantLookups(t testing.TB, p *log.Partition, want []log.Record) {
	t.Helper()
	for _, w := range want {
		got, err := p.Get(w.Offset)
		check(t, err)
		wantRecords(t, []log.Record{got}, []log.Record{w})
	}
	for i := 0; i < len(want); i += 1 + len(want)/100 {
		for _, nudge := range []time.Duration{-time.Millisecond, 0, time.Millisecond} {
			target, first := want[i].Time.Add(nudge), int64(-1)
			for _, w := range want {
				if !w.Time.IsZero() && !w.Time.Before(target) {
					first = w.Offset
					break
				}
			}
			got, err := p.OffsetAt(target)
			if first < 0 {
				wantErr(t, err, log.ErrNotFound)
			} else if err != nil || got != first {
				t.Fatalf("OffsetAt(%d) = %d, %v; a scan finds %d", target.UnixMilli(), got, err, first)
			}
		}
	}
}

// tree is a directory's files by their relative names.
type tree map[string][]byte

func readTree(t testing.TB, dir string) tree {
	t.Helper()
	files := tree{}
	check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		files[filepath.ToSlash(strings.TrimPrefix(path, dir)[1:])], err = os.ReadFile(path)
		return err
	}))
	return files
}

// write puts the files in a new directory.
func (files tree) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o777))
		check(t, os.WriteFile(path, data, 0o666))
	}
	return dir
}

func wantTree(t testing.TB, dir string, want tree) {
	t.Helper()
	wantSameTree(t, readTree(t, dir), want)
}

// wantTreeButOwner is wantTree for a store that another writer has taken over.
func wantTreeButOwner(t testing.TB, dir string, want tree) {
	t.Helper()
	got := readTree(t, dir)
	want = maps.Clone(want)
	for _, files := range []tree{got, want} {
		for name, data := range files {
			switch filepath.Base(name) {
			case "furrow.json":
				changes := strings.TrimSuffix(name, catalog.FileName) + catalog.ChangesName
				files[name] = catalogButOwner(t, data, files[changes])
				delete(files, changes)
			case "furrow.journal.0": // Close removes it
				delete(files, name)
			case ".lock":
				files[name] = nil
			case ".reserve": // as long as furrow.json, digits included
				files[name] = data[:min(len(data), 1024)]
			}
		}
	}
	wantSameTree(t, got, want)
}

// catalogButOwner returns a catalog with its changes folded in, and without what each writer renews.
func catalogButOwner(t testing.TB, data, changes []byte) []byte {
	c, _, err := catalog.Load(vfs.Host, tree{catalog.FileName: data, catalog.ChangesName: changes}.write(t))
	check(t, err)
	c.Epoch, c.Revision = 0, catalog.ID{}
	return must(c.Marshal())
}

func wantSameTree(t testing.TB, got, want tree) {
	t.Helper()
	for name, data := range want {
		if have, ok := got[name]; !ok || !bytes.Equal(have, data) {
			t.Fatalf("%s has changed or is gone", name)
		}
	}
	for name := range got {
		if _, ok := want[name]; !ok {
			t.Fatalf("%s is new", name)
		}
	}
}

// partitionFiles returns the paths of the files of t-0 that end in suffix.
func partitionFiles(t testing.TB, dir, suffix string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "t-0", "*"+suffix))
	check(t, err)
	return paths
}

// messages collects what a store logs.
type messages struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (m *messages) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.text.Write(p)
}

func (m *messages) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.text.String()
}

func (m *messages) logger() *slog.Logger { return slog.New(slog.NewTextHandler(m, nil)) }
