package log_test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

const stateFile = "t-0/furrow.state"

// stored is a closed store with one partition of several segments.
type stored struct {
	files    tree
	records  []log.Record
	logs     []string // the segments' names, in order
	newState []byte   // the state file from when the partition was empty
}

func buildStore(t *testing.T, batches int) stored {
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{Sync: log.SyncManual, SegmentBytes: 6000, IndexInterval: 400})
	st := stored{newState: readTree(t, dir)[stateFile]}
	rng := seeded.Rand(t)
	for range batches {
		st.records = append(st.records, appendAll(t, p, randomRecord(rng), randomRecord(rng))...)
	}
	check(t, s.Close())
	st.files = readTree(t, dir)
	for _, name := range slices.Sorted(maps.Keys(st.files)) {
		if strings.HasSuffix(name, segment.Log) {
			st.logs = append(st.logs, name)
		}
	}
	return st
}

// with returns the files with one replaced, or removed if data is nil.
func (files tree) with(name string, data []byte) tree {
	files = maps.Clone(files)
	files[name] = data
	if data == nil {
		delete(files, name)
	}
	return files
}

func flipped(data []byte, at int64) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1
	return data
}

// batchAt returns the nth batch of a segment, and its position.
func batchAt(data []byte, n int) (batch.Batch, int64) {
	position := int64(0)
	for range n {
		position += batch.Batch(data[position:]).Size()
	}
	return data[position:][:batch.Batch(data[position:]).Size()], position
}

// readAround reads a partition, skipping damage.
func readAround(t testing.TB, p *log.Partition) (recs []log.Record, missed []log.CorruptError) {
	t.Helper()
	r := p.NewReader(log.Oldest, log.ReadOptions{OnDamage: func(d *log.CorruptError) bool { missed = append(missed, *d); return true }})
	for {
		more, err := r.Poll()
		check(t, err)
		if len(more) == 0 {
			return recs, missed
		}
		recs = append(recs, more...)
	}
}

// wantDamage checks that exactly the offsets from first to before next cannot be
// read, by every kind of read.
func wantDamage(t testing.TB, p *log.Partition, all []log.Record, first, next int64) log.CorruptError {
	t.Helper()
	got, err := drain(p.Records(log.Oldest))
	wantErr(t, err, log.ErrCorrupt)
	wantRecords(t, got, all[:first])

	got, missed := readAround(t, p)
	wantRecords(t, got, slices.Concat(all[:first], all[next:]))
	if len(missed) != 1 || missed[0].First != first || missed[0].Next != next || missed[0].Topic != "t" {
		t.Fatalf("missed %+v, want offsets %d to %d", missed, first, next-1)
	}

	got, err = drain(p.Backward(log.Newest, log.ReadOptions{}))
	wantErr(t, err, log.ErrCorrupt)
	slices.Reverse(got)
	wantRecords(t, got, all[next:])

	for _, want := range all {
		rec, err := p.Get(want.Offset)
		if damage, ok := errors.AsType[*log.CorruptError](err); want.Offset < first || want.Offset >= next {
			check(t, err)
			wantRecords(t, []log.Record{rec}, []log.Record{want})
		} else if !ok || want.Offset < damage.First || want.Offset >= damage.Next {
			t.Fatalf("Get(%d): %v", want.Offset, err)
		}
	}
	return missed[0]
}

func TestRecoveryTrimsPaddingAndGoesOn(t *testing.T) {
	t.Parallel()
	st := buildStore(t, 60)
	files := st.files.with(stateFile, st.newState)
	for _, name := range st.logs {
		files[name] = slices.Concat(files[name], make([]byte, 5000))
	}
	dir := files.write(t)
	_, p := reopen(t, dir, log.Options{ReadOnly: true})
	wantLog(t, p, st.records)
	wantLookups(t, p, st.records)
	wantTree(t, dir, files)

	var logged messages
	_, p = reopen(t, dir, log.Options{Logger: logged.logger()})
	wantLog(t, p, st.records)
	after := readTree(t, dir)
	for _, name := range st.logs {
		if !bytes.Equal(after[name], st.files[name]) {
			t.Errorf("%s is not trimmed", name)
		}
	}
	if lost := partitionFiles(t, dir, ".lost"); len(lost) > 0 || logged.String() != "" {
		t.Fatalf("padding was taken for a loss: %v %s", lost, logged.String())
	}
}

func TestRecoveryCutsATornTailAndKeepsItsBytes(t *testing.T) {
	t.Parallel()
	st := buildStore(t, 80)
	torn := st.logs[1]
	b, position := batchAt(st.files[torn], 3)
	for name, data := range map[string][]byte{
		"checksum": flipped(st.files[torn], position+70),
		"offset":   flipped(st.files[torn], position+6),
		"cut":      st.files[torn][:position+30],
	} {
		t.Run(name, func(t *testing.T) {
			files := st.files.with(stateFile, st.newState).with(torn, data)
			dir, kept := files.write(t), st.records[:b.BaseOffset()]
			_, p := reopen(t, dir, log.Options{ReadOnly: true})
			wantLog(t, p, kept)
			wantLookups(t, p, kept)
			wantTree(t, dir, files)

			var logged messages
			s, p := reopen(t, dir, log.Options{Logger: logged.logger()})
			want := slices.Concat(kept, fill(t, p, seeded.Rand(t), 40))
			check(t, s.Close())
			_, p = reopen(t, dir, log.Options{})
			wantLog(t, p, want)
			wantLookups(t, p, want)

			lost := partitionFiles(t, dir, ".lost")
			if len(lost) != len(st.logs)-1 {
				t.Fatalf("set aside: %v", lost)
			}
			for i, path := range lost {
				saved, err := os.ReadFile(path)
				check(t, err)
				from := files[st.logs[i+1]]
				if i == 0 {
					from = from[position:]
				}
				if !bytes.Equal(bytes.TrimRight(saved, "\x00"), bytes.TrimRight(from, "\x00")) || !strings.Contains(logged.String(), filepath.Base(path)) {
					t.Errorf("%s does not hold what was cut, or was not reported", path)
				}
			}
		})
	}
}

func TestRecoveryLeavesDamageBeforeThePointAlone(t *testing.T) {
	t.Parallel()
	st := buildStore(t, 80)
	name := st.logs[1]
	b, position := batchAt(st.files[name], 3)
	files := st.files.with(name, flipped(st.files[name], position+70))
	dir := files.write(t)
	s, p := reopen(t, dir, log.Options{})
	damage := wantDamage(t, p, st.records, b.BaseOffset(), b.NextOffset())
	if damage.File != filepath.Join(dir, name) || damage.Position != position || damage.Length != b.Size() {
		t.Fatalf("got %+v, want %d bytes at %d", damage, b.Size(), position)
	}
	check(t, s.Close())
	wantTreeButOwner(t, dir, files)

	_, p = reopen(t, dir, log.Options{})
	all := slices.Concat(st.records, fill(t, p, seeded.Rand(t), 5))
	wantDamage(t, p, all, b.BaseOffset(), b.NextOffset())
}

func TestWithoutAStateOnlyTheNewestTailIsCut(t *testing.T) {
	t.Parallel()
	st := buildStore(t, 80)
	old, newest := st.logs[0], st.logs[len(st.logs)-1]
	b, position := batchAt(st.files[old], 2)
	dir := st.files.with(stateFile, nil).with(old, flipped(st.files[old], position+70)).
		with(newest, st.files[newest][:len(st.files[newest])-5]).write(t)
	_, p := reopen(t, dir, log.Options{})
	wantDamage(t, p, st.records[:len(st.records)-2], b.BaseOffset(), b.NextOffset())
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	st := buildStore(t, 3)
	newer := bytes.Replace(st.files["furrow.json"], []byte(`"format": 2`), []byte(`"format": 3, "news": true`), 1)
	files := st.files.with("furrow.json", newer).with(".lock", nil)
	dir := files.write(t)
	for _, readOnly := range []bool{true, false} {
		wantErr(t, errOf(log.Open(dir, log.Options{ReadOnly: readOnly})), log.ErrFormat)
	}
	wantTree(t, dir, files)
}

func TestAPartitionThatIsGoneIsNeverMadeAnew(t *testing.T) {
	t.Parallel()
	dir := buildStore(t, 3).files.write(t)
	path := filepath.Join(dir, "t-0")
	check(t, os.RemoveAll(path))
	for range 2 {
		for _, readOnly := range []bool{true, false} {
			_, err := log.Open(dir, log.Options{ReadOnly: readOnly})
			wantErr(t, err, log.ErrCorrupt)
			if !strings.Contains(err.Error(), path) {
				t.Fatalf("%v does not name the directory", err)
			}
		}
		check(t, os.MkdirAll(path, 0o777)) // and then as an empty directory
	}
}

func TestAReadOnlyOpenTellsOfATailThatNobodyWillComplete(t *testing.T) {
	t.Parallel()
	whole := plainBatches(0, 3)
	for name, c := range map[string]struct {
		files tree
		told  bool
	}{
		"padding":           {tree{logFile(0): slices.Concat(whole, make([]byte, 500))}, false},
		"a bad batch":       {tree{logFile(0): flipped(whole, int64(len(whole)/2))}, true},
		"a piece of one":    {tree{logFile(0): slices.Concat(whole, plainBatches(3, 4)[:20])}, true},
		"a segment further": {tree{logFile(0): slices.Concat(whole, make([]byte, 500)), logFile(9): plainBatches(9, 10)}, true},
	} {
		var said messages
		reopen(t, c.files.write(t), log.Options{ReadOnly: true, Logger: said.logger()})
		if strings.Contains(said.String(), "partition=t-0") != c.told {
			t.Errorf("with %s, the log says %q", name, said.String())
		}
	}
}
