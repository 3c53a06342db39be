package log_test

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// wantSameAnswers checks that both kinds of store read want from files, and that
// a writable one goes on after it. It returns their directory.
func wantSameAnswers(t *testing.T, files tree, want []log.Record) string {
	t.Helper()
	dir := files.write(t)
	spyOn(t, dir, nil)
	verify := func(s *log.Store, p *log.Partition) {
		t.Helper()
		wantLookups(t, p, want)
		wantLog(t, p, want)
		got, err := drain(p.Backward(log.Newest, log.ReadOptions{}))
		check(t, err)
		slices.Reverse(got)
		wantRecords(t, got, want)
		check(t, s.Close())
	}
	verify(reopen(t, dir, log.Options{ReadOnly: true}))
	wantTree(t, dir, files)

	s, p := reopen(t, dir, log.Options{})
	want = slices.Concat(want, appendAll(t, p, log.Record{Value: []byte("later"), Time: log.NoTime}))
	verify(s, p)
	s, p = reopen(t, dir, log.Options{})
	wantLog(t, p, want)
	check(t, s.Close())
	wantLogsKept(t, dir, files)
	return dir
}

func TestNoCopyOfASideFileCostsARecord(t *testing.T) {
	t.Parallel()
	sweep(t)
	rng, dir := seeded.Rand(t), t.TempDir()
	cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 4000, IndexInterval: 300}

	// The copies are from before any topic, from an earlier topic of the same
	// name, and from early and late in this one's life.
	var want []log.Record
	var older []tree
	grow := func(s *log.Store, batches int) {
		topic, err := s.EnsureTopic("t", cfg)
		check(t, err)
		for range batches {
			want = append(want, appendAll(t, topic.Partitions()[0], randomRecord(rng), randomRecord(rng))...)
		}
	}
	for _, step := range []func(*log.Store){
		func(*log.Store) {},
		func(s *log.Store) { grow(s, 30) },
		func(s *log.Store) { check(t, s.DeleteTopic("t")); want = nil; grow(s, 5) },
		func(s *log.Store) { grow(s, 33) },
		func(s *log.Store) {
			grow(s, 2)
			other, err := s.EnsureTopic("u", log.Config{Partitions: 2})
			check(t, err)
			check(t, errOf(other.Append(value("0"), value("1"))))
		},
	} {
		s := openStore(t, dir, log.Options{})
		step(s)
		check(t, s.Close())
		older = append(older, readTree(t, dir))
	}
	files := older[len(older)-1]
	older = older[:len(older)-1]

	for _, name := range slices.Sorted(maps.Keys(files)) {
		data := files[name]
		if strings.HasSuffix(name, ".log") || path.Dir(name) != "." && path.Dir(name) != "t-0" {
			continue
		}
		copies := map[string][]byte{"missing": nil, "empty": {}, "garbled": seeded.Bytes(rng, max(len(data), 20))}
		for age, old := range older {
			if was, ok := old[name]; ok && !bytes.Equal(was, data) {
				copies[fmt.Sprint("older ", age)] = was
			}
		}
		for how, wrong := range copies {
			t.Run(path.Base(name)+" "+how, func(t *testing.T) {
				files := files.with(name, wrong)
				if name == "furrow.json" && (how == "empty" || how == "garbled") {
					// To guess at the settings could be to delete by the wrong ones.
					dir := files.write(t)
					for _, readOnly := range []bool{true, false} {
						wantErr(t, errOf(log.Open(dir, log.Options{ReadOnly: readOnly})), log.ErrCorrupt)
					}
					wantTree(t, dir, files)
					return
				}
				other, err := openStore(t, wantSameAnswers(t, files, want), log.Options{}).Topic("u")
				check(t, err)
				if len(other.Partitions()) != 2 {
					t.Fatalf("the other topic has %d partitions", len(other.Partitions()))
				}
				for i, p := range other.Partitions() {
					if got, err := p.Get(0); err != nil || string(got.Value) != fmt.Sprint(i) {
						t.Fatalf("u-%d holds %q, %v", i, got.Value, err)
					}
				}
			})
		}
	}
}

func TestABrokenIndexChangesNoAnswer(t *testing.T) {
	t.Parallel()
	sweep(t)
	rng, st := seeded.Rand(t), buildStore(t, 50)
	for place, logName := range st.places() {
		stem := strings.TrimSuffix(logName, ".log")
		neighbour := strings.TrimSuffix(st.logs[(slices.Index(st.logs, logName)+1)%len(st.logs)], ".log")
		for suffix, twin := range map[string]string{".index": ".timeindex", ".timeindex": ".index"} {
			name := stem + suffix
			data := st.files[name]
			swap := func(other string) tree { return st.files.with(name, st.files[other]).with(other, data) }
			cases := map[string]tree{
				"deleted":                 st.files.with(name, nil),
				"zeroed":                  st.files.with(name, make([]byte, len(data))),
				"lengthened":              st.files.with(name, slices.Concat(data, seeded.Bytes(rng, 24))),
				"swapped with its twin":   swap(stem + twin),
				"swapped with the next's": swap(neighbour + suffix),
			}
			if len(data) > 0 {
				bad := flipped(data, rng.Int64N(int64(len(data))))
				cases["shortened"] = st.files.with(name, data[:rng.IntN(len(data))])
				cases["flipped"] = st.files.with(name, bad)
				cases["flipped, without a seal"] = st.files.with(name, bad).with(stem+".seal", nil)
			}
			for how, files := range cases {
				t.Run(place+suffix+" "+how, func(t *testing.T) {
					after := readTree(t, wantSameAnswers(t, files, st.records))
					if logName != st.logs[len(st.logs)-1] && !bytes.Equal(after[name], data) {
						t.Fatalf("the index was %x, and is rebuilt as %x", data, after[name])
					}
				})
			}
		}
	}
}
