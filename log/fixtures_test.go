package log_test

// These tests read log directories written by Kafka's own storage code. Each
// case is a log root with Kafka's answers beside the partition directory:
// expected.jsonl, lookups.json and, where there are transactions,
// expected-read-committed.jsonl. The cases are not part of the repository.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/recordtest"
	"github.com/furrow/furrow/log"
)

// fixtureCase is a case's lookups.json, and the records Kafka reads from it.
type fixtureCase struct {
	Topic            string
	Partition        int
	PartitionDir     string
	Expect           string
	RecordCount      int
	LogStartOffset   int64
	LogEndOffset     int64
	LastStableOffset int64
	Config           struct {
		IndexInterval int `json:"index.interval.bytes"`
	}
	Offsets    []fixtureLookup
	Timestamps []fixtureLookup

	dir       string
	all       []log.Record // aborted and open transactions included
	committed []log.Record
}

type fixtureLookup struct {
	Target           int64
	Offset           *int64 // nil: no such record
	LinearScanOffset *int64 // the right answer where Kafka's search misses it
	Error            string
}

func fixtureMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fixtureRoot(t *testing.T) string {
	t.Helper()
	if dir := os.Getenv("FURROW_KAFKA_FIXTURES"); dir != "" {
		if _, err := os.Stat(dir); err != nil {
			t.Fatalf("FURROW_KAFKA_FIXTURES: %v", err)
		}
		return dir
	}
	dir := filepath.Join("..", "..", "shared", "kafka-fixtures")
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		t.Skip("no log directories written by Kafka: set FURROW_KAFKA_FIXTURES to a directory of them")
	}
	return dir
}

func fixtureLoad(t *testing.T, name string) *fixtureCase {
	t.Helper()
	c := &fixtureCase{dir: filepath.Join(fixtureRoot(t), name)}
	data, err := os.ReadFile(filepath.Join(c.dir, "lookups.json"))
	fixtureMust(t, err)
	fixtureMust(t, json.Unmarshal(data, c))

	c.all = fixtureRecords(t, filepath.Join(c.dir, "expected.jsonl"))
	if len(c.all) != c.RecordCount {
		t.Fatalf("%s: expected.jsonl has %d records, lookups.json says %d", name, len(c.all), c.RecordCount)
	}
	c.committed = slices.Clone(c.all)
	committed := filepath.Join(c.dir, "expected-read-committed.jsonl")
	if _, err := os.Stat(committed); err == nil {
		c.committed = fixtureRecords(t, committed)
	}
	return c
}

func fixtureRecords(t *testing.T, path string) []log.Record {
	t.Helper()
	data, err := os.ReadFile(path)
	fixtureMust(t, err)
	var recs []log.Record
	for line := range bytes.Lines(data) {
		var stored struct {
			log.Record
			Timestamp int64
		}
		fixtureMust(t, json.Unmarshal(line, &stored))
		if stored.Timestamp >= 0 {
			stored.Time = time.UnixMilli(stored.Timestamp)
		}
		recs = append(recs, stored.Record)
	}
	return recs
}

// fixtureEach runs test on every case that Furrow should read, or refuse.
func fixtureEach(t *testing.T, expect string, test func(*testing.T, *fixtureCase)) {
	t.Helper()
	entries, err := os.ReadDir(fixtureRoot(t))
	fixtureMust(t, err)
	found := false
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		switch c := fixtureLoad(t, entry.Name()); c.Expect {
		case expect:
			found = true
			t.Run(entry.Name(), func(t *testing.T) { test(t, c) })
		case "read", "refuse":
		default:
			t.Errorf("%s: unknown expectation %q", entry.Name(), c.Expect)
		}
	}
	if !found {
		t.Fatalf("%s has no case to %s", fixtureRoot(t), expect)
	}
}

// copy returns a writable copy of the case's log root.
func (c *fixtureCase) copy(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	fixtureMust(t, os.CopyFS(dir, os.DirFS(c.dir)))
	return dir
}

func fixtureOptions(t *testing.T, readOnly bool) log.Options {
	return log.Options{ReadOnly: readOnly, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

func fixtureOpen(t *testing.T, dir string, readOnly bool) *log.Store {
	t.Helper()
	s, err := log.Open(dir, fixtureOptions(t, readOnly))
	fixtureMust(t, err)
	t.Cleanup(func() { _ = s.Close() }) // for a test that stops early; the others check Close
	return s
}

func (c *fixtureCase) partition(t *testing.T, s *log.Store) *log.Partition {
	t.Helper()
	topic, err := s.Topic(c.Topic)
	fixtureMust(t, err)
	p, err := topic.Partition(c.Partition)
	fixtureMust(t, err)
	return p
}

// fixtureSnapshot maps every path under dir to its contents.
func fixtureSnapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	root := os.DirFS(dir)
	fixtureMust(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			files[path+"/"] = ""
			return err
		}
		data, err := fs.ReadFile(root, path)
		files[path] = string(data)
		return err
	}))
	return files
}

func fixtureSameFiles(t *testing.T, got, want map[string]string) {
	t.Helper()
	for _, path := range slices.Sorted(maps.Keys(want)) {
		if data, ok := got[path]; !ok {
			t.Errorf("%s is missing", path)
		} else if data != want[path] {
			t.Errorf("%s differs:\n got %d bytes %.160x\nwant %d bytes %.160x",
				path, len(data), data, len(want[path]), want[path])
		}
	}
	for _, path := range slices.Sorted(maps.Keys(got)) {
		if _, ok := want[path]; !ok {
			t.Errorf("%s has appeared", path)
		}
	}
}

func fixtureSameRecords(t *testing.T, what string, got, want []log.Record) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !recordtest.Equal(got[i], want[i]) {
			t.Fatalf("%s: record %d:\n got %s\nwant %s", what, i, recordtest.Describe(got[i]), recordtest.Describe(want[i]))
		}
	}
	if len(got) > len(want) {
		t.Fatalf("%s: %d records, want %d; the first extra is %s", what, len(got), len(want), recordtest.Describe(got[len(want)]))
	}
	if len(got) < len(want) {
		t.Fatalf("%s: %d records, want %d; the first missing is %s", what, len(got), len(want), recordtest.Describe(want[len(got)]))
	}
}

// fixtureYields compares only once seq has ended, so that a record which was
// not the caller's to keep shows as changed.
func fixtureYields(t *testing.T, what string, seq iter.Seq2[log.Record, error], want []log.Record) {
	t.Helper()
	var got []log.Record
	for rec, err := range seq {
		if err != nil {
			t.Fatalf("%s: after %d records: %v", what, len(got), err)
		}
		got = append(got, rec)
	}
	fixtureSameRecords(t, what, got, want)
}

// fixturePoll yields what r has until its first empty Poll.
func fixturePoll(r *log.Reader) iter.Seq2[log.Record, error] {
	return func(yield func(log.Record, error) bool) {
		for {
			recs, err := r.Poll()
			if err != nil {
				yield(log.Record{}, err)
				return
			}
			if len(recs) == 0 {
				return
			}
			for _, rec := range recs {
				if !yield(rec, nil) {
					return
				}
			}
		}
	}
}

// fixtureFrom returns the records at or after offset.
func fixtureFrom(recs []log.Record, offset int64) []log.Record {
	return recs[sort.Search(len(recs), func(i int) bool { return recs[i].Offset >= offset }):]
}

// fixtureBackFrom returns the records at or before offset, newest first.
func fixtureBackFrom(recs []log.Record, offset int64) []log.Record {
	back := slices.Clone(recs[:len(recs)-len(fixtureFrom(recs, offset+1))])
	slices.Reverse(back)
	return back
}

// check reads p in every way there is.
func (c *fixtureCase) check(t *testing.T, p *log.Partition) {
	t.Helper()
	if start, end := p.Bounds(); start != c.LogStartOffset || end != c.LastStableOffset {
		t.Errorf("Bounds = %d, %d; want %d, %d", start, end, c.LogStartOffset, c.LastStableOffset)
	}
	t.Run("scan", func(t *testing.T) { c.checkScans(t, p) })
	t.Run("offsets", func(t *testing.T) { c.checkOffsets(t, p) })
	t.Run("timestamps", func(t *testing.T) { c.checkTimestamps(t, p) })
	t.Run("get", func(t *testing.T) { c.checkGet(t, p) })
}

func (c *fixtureCase) checkScans(t *testing.T, p *log.Partition) {
	uncommitted := log.ReadOptions{Uncommitted: true}
	r := p.NewReader(log.Oldest, uncommitted)
	fixtureYields(t, "uncommitted Poll", fixturePoll(r), c.all)
	if r.Offset() != c.LogEndOffset {
		t.Errorf("a reader that has caught up stands at %d, want %d", r.Offset(), c.LogEndOffset)
	}
	fixtureYields(t, "uncommitted Backward", p.Backward(log.Newest, uncommitted), fixtureBackFrom(c.all, c.LogEndOffset))

	fixtureYields(t, "Records", p.Records(log.Oldest), c.committed)
	fixtureYields(t, "Poll", fixturePoll(p.NewReader(log.Oldest, log.ReadOptions{})), c.committed)
	fixtureYields(t, "Backward", p.Backward(log.Newest, log.ReadOptions{}), fixtureBackFrom(c.committed, c.LogEndOffset))
}

func (c *fixtureCase) checkOffsets(t *testing.T, p *log.Partition) {
	uncommitted := log.ReadOptions{Uncommitted: true}
	for _, lookup := range c.Offsets {
		from := lookup.Target
		if lookup.Error != "" {
			if _, err := p.NewReader(from, uncommitted).Poll(); !errors.Is(err, log.ErrOutOfRange) {
				t.Errorf("Poll from %d: %v, want ErrOutOfRange", from, err)
			}
			continue
		}
		var want []log.Record
		if lookup.Offset != nil {
			want = fixtureFrom(c.all, *lookup.Offset)
		}
		at := fmt.Sprint(" from ", from)
		fixtureYields(t, "uncommitted Poll"+at, fixturePoll(p.NewReader(from, uncommitted)), want)
		fixtureYields(t, "Records"+at, p.Records(from), fixtureFrom(c.committed, from))
		if from < c.LogEndOffset {
			fixtureYields(t, "uncommitted Backward"+at, p.Backward(from, uncommitted), fixtureBackFrom(c.all, from))
		}
		if from < c.LastStableOffset {
			fixtureYields(t, "Backward"+at, p.Backward(from, log.ReadOptions{}), fixtureBackFrom(c.committed, from))
		}
	}
}

func (c *fixtureCase) checkTimestamps(t *testing.T, p *log.Partition) {
	for _, lookup := range c.Timestamps {
		target := time.UnixMilli(lookup.Target)
		kafka := lookup.Offset
		if lookup.LinearScanOffset != nil {
			kafka = lookup.LinearScanOffset
		}
		// Kafka may answer with a transaction marker, and Furrow with the next
		// data record that is late enough.
		var candidates []log.Record
		if kafka != nil {
			candidates = fixtureFrom(c.all, *kafka)
		}
		i := slices.IndexFunc(candidates, func(r log.Record) bool { return !r.Time.Before(target) })

		got, err := p.OffsetAt(target)
		if i < 0 && !errors.Is(err, log.ErrNotFound) {
			t.Fatalf("OffsetAt(%d) = %d, %v; want ErrNotFound", lookup.Target, got, err)
		}
		if i >= 0 && (err != nil || got != candidates[i].Offset) {
			t.Fatalf("OffsetAt(%d) = %d, %v; want %d", lookup.Target, got, err, candidates[i].Offset)
		}
	}
}

func (c *fixtureCase) checkGet(t *testing.T, p *log.Partition) {
	// Gaps can span billions of offsets, so try only their edges.
	offsets := []int64{c.LogStartOffset - 1, c.LogStartOffset, c.LogEndOffset - 1, c.LogEndOffset}
	for _, rec := range c.all {
		offsets = append(offsets, rec.Offset-1, rec.Offset, rec.Offset+1)
	}
	slices.Sort(offsets)
	for _, offset := range slices.Compact(offsets) {
		want := fixtureFrom(c.committed, offset)
		var wantErr error
		if offset < c.LogStartOffset || offset >= c.LastStableOffset {
			wantErr = log.ErrOutOfRange
		} else if len(want) == 0 || want[0].Offset != offset {
			wantErr = log.ErrNotFound
		}
		got, err := p.Get(offset)
		if !errors.Is(err, wantErr) {
			t.Fatalf("Get(%d): %v, want %v", offset, err, wantErr)
		}
		if err == nil {
			fixtureSameRecords(t, fmt.Sprintf("Get(%d)", offset), []log.Record{got}, want[:1])
		}
	}
}

// extend appends two records to p, and brings Kafka's answers up to date.
func (c *fixtureCase) extend(t *testing.T, p *log.Partition) {
	t.Helper()
	end := c.LogEndOffset
	late := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC) // after every time looked up
	recs := []log.Record{
		{Offset: end, Time: late, Key: []byte("first"), Value: []byte("after Kafka")},
		{Offset: end + 1, Time: late, Key: []byte("second"), Headers: []log.Header{{Key: "by", Value: []byte("furrow")}}},
	}
	if first, err := p.Append(recs...); err != nil || first != end {
		t.Fatalf("Append = %d, %v; want %d", first, err, end)
	}

	c.LogEndOffset += 2
	c.all = append(c.all, recs...)
	// A transaction that Kafka left open holds back all that follows it.
	if c.LastStableOffset == end {
		c.LastStableOffset = c.LogEndOffset
		c.committed = append(c.committed, recs...)
	}
	for i, lookup := range c.Offsets {
		if lookup.Target > end {
			c.Offsets[i].Target += 2
		} else if lookup.Offset == nil {
			c.Offsets[i].Offset = &end
		}
	}
	for i, lookup := range c.Timestamps {
		if lookup.Offset == nil {
			c.Timestamps[i].Offset = &end
		}
	}
}

func TestKafkaFixturesReadOnly(t *testing.T) {
	t.Parallel()
	fixtureEach(t, "read", func(t *testing.T, c *fixtureCase) {
		dir := c.copy(t)
		s := fixtureOpen(t, dir, true)
		c.check(t, c.partition(t, s))
		fixtureMust(t, s.Close())
		fixtureSameFiles(t, fixtureSnapshot(t, dir), fixtureSnapshot(t, c.dir))
	})
}

func TestKafkaFixturesWritable(t *testing.T) {
	t.Parallel()
	sweep(t)
	fixtureEach(t, "read", func(t *testing.T, c *fixtureCase) {
		dir := c.copy(t)
		s := fixtureOpen(t, dir, false)
		p := c.partition(t, s)
		if !t.Run("opened", func(t *testing.T) { c.check(t, p) }) {
			return
		}
		c.extend(t, p)
		t.Run("appended", func(t *testing.T) { c.check(t, p) })
		fixtureMust(t, s.Close())

		t.Run("reopened read-only", func(t *testing.T) {
			before := fixtureSnapshot(t, dir)
			s := fixtureOpen(t, dir, true)
			c.check(t, c.partition(t, s))
			fixtureMust(t, s.Close())
			fixtureSameFiles(t, fixtureSnapshot(t, dir), before)
		})
		t.Run("reopened", func(t *testing.T) {
			s := fixtureOpen(t, dir, false)
			c.check(t, c.partition(t, s))
			fixtureMust(t, s.Close())
		})
	})
}

// Indexes are checked at first use, so a writer that has read nothing takes
// another path to its first append.
func TestKafkaFixturesAppendBeforeAnyRead(t *testing.T) {
	t.Parallel()
	fixtureEach(t, "read", func(t *testing.T, c *fixtureCase) {
		dir := c.copy(t)
		s := fixtureOpen(t, dir, false)
		c.extend(t, c.partition(t, s))
		fixtureMust(t, s.Close())

		s = fixtureOpen(t, dir, false)
		c.check(t, c.partition(t, s))
		fixtureMust(t, s.Close())
	})
}

func TestKafkaFixturesInOlderFormatsAreRefused(t *testing.T) {
	t.Parallel()
	fixtureEach(t, "refuse", func(t *testing.T, c *fixtureCase) {
		for name, readOnly := range map[string]bool{"read-only": true, "writable": false} {
			t.Run(name, func(t *testing.T) {
				dir := c.copy(t)
				s, err := log.Open(dir, fixtureOptions(t, readOnly))
				if err == nil {
					fixtureMust(t, s.Close())
				}
				if !errors.Is(err, log.ErrFormat) {
					t.Errorf("Open: %v, want ErrFormat", err)
				}
				fixtureSameFiles(t, fixtureSnapshot(t, dir), fixtureSnapshot(t, c.dir))
			})
		}
	})
}

func TestKafkaFixtureIndexesAreRebuiltByteForByte(t *testing.T) {
	t.Parallel()
	c := fixtureLoad(t, "plain")
	indexes := func(root string) map[string]string {
		files := fixtureSnapshot(t, filepath.Join(root, c.PartitionDir))
		maps.DeleteFunc(files, func(path, _ string) bool {
			return filepath.Ext(path) != ".index" && filepath.Ext(path) != ".timeindex"
		})
		return files
	}
	want := indexes(c.dir)
	if len(want) == 0 {
		t.Fatal("the case has no indexes to compare with")
	}
	dir := c.copy(t)
	for name := range want {
		fixtureMust(t, os.Remove(filepath.Join(dir, c.PartitionDir, name)))
	}

	s := fixtureOpen(t, dir, false)
	_, err := s.EnsureTopic(c.Topic, log.Config{IndexInterval: c.Config.IndexInterval})
	fixtureMust(t, err)
	c.check(t, c.partition(t, s))
	fixtureMust(t, s.Close())
	fixtureSameFiles(t, indexes(dir), want)
}

type fixtureKey struct {
	Key        []byte
	Partitions map[int]int // Kafka's choice, by partition count
}

func fixtureKeys(t *testing.T) []fixtureKey {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(fixtureRoot(t), "murmur2.json"))
	fixtureMust(t, err)
	var keys []fixtureKey
	fixtureMust(t, json.Unmarshal(data, &keys))
	if len(keys) == 0 {
		t.Fatal("murmur2.json has no keys")
	}
	return keys
}

// fixtureRoutes checks that both PartitionFor and Append agree with Kafka.
func fixtureRoutes(t *testing.T, topic *log.Topic, count int, keys []fixtureKey) {
	t.Helper()
	recs := make([]log.Record, len(keys))
	for i, k := range keys {
		recs[i].Key = k.Key
	}
	positions, err := topic.Append(recs...)
	fixtureMust(t, err)
	for i, k := range keys {
		want := k.Partitions[count]
		if got := topic.PartitionFor(k.Key).ID(); got != want || positions[i].Partition != want {
			t.Errorf("key %x, %d partitions: PartitionFor chose %d and Append %d, want %d",
				k.Key, count, got, positions[i].Partition, want)
		}
	}
}

func TestKafkaFixtureKeysAreRoutedAsKafkaDoes(t *testing.T) {
	t.Parallel()
	keys := fixtureKeys(t)
	s := fixtureOpen(t, t.TempDir(), false)
	for count := range keys[0].Partitions {
		topic, err := s.EnsureTopic(fmt.Sprint("by-", count), log.Config{Partitions: count, Sync: log.SyncManual})
		fixtureMust(t, err)
		fixtureRoutes(t, topic, count, keys)
	}
	fixtureMust(t, s.Close())
}

func TestKafkaFixtureWithSomePartitionsNeedsACountToRouteByKey(t *testing.T) {
	t.Parallel()
	const count = 12
	c := fixtureLoad(t, "mixed-codecs") // holds partition 3 alone
	dir := c.copy(t)

	// The second round shows that merely opening the root did not settle on a count.
	for range 2 {
		s := fixtureOpen(t, dir, false)
		topic, err := s.Topic(c.Topic)
		fixtureMust(t, err)
		positions, err := topic.Append(log.Record{Key: []byte("key")})
		if !errors.Is(err, log.ErrInvalid) || len(positions) != 1 || positions[0].Offset >= 0 {
			t.Fatalf("Append by key = %v, %v; want a negative offset and ErrInvalid", positions, err)
		}
		fixtureYields(t, "after the refusal", c.partition(t, s).Records(log.Oldest), c.all)
		fixtureMust(t, s.Close())
	}

	s := fixtureOpen(t, dir, false)
	topic, err := s.EnsureTopic(c.Topic, log.Config{Partitions: count})
	fixtureMust(t, err)
	c.check(t, c.partition(t, s))
	fixtureRoutes(t, topic, count, fixtureKeys(t))
	fixtureMust(t, s.Close())

	s = fixtureOpen(t, dir, false)
	topic, err = s.Topic(c.Topic)
	fixtureMust(t, err)
	fixtureRoutes(t, topic, count, fixtureKeys(t))
	fixtureMust(t, s.Close())
}
