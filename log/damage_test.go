package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// places returns the first, a middle and the last of a store's segments.
func (st stored) places() map[string]string {
	return map[string]string{"first": st.logs[0], "middle": st.logs[len(st.logs)/2], "last": st.logs[len(st.logs)-1]}
}

// batchCount returns the number of batches in a segment.
func batchCount(data []byte) (n int) {
	for ; len(data) > 0; n++ {
		data = data[batch.Batch(data).Size():]
	}
	return n
}

// wantLoss opens files that have lost the offsets from first to before next, in
// the named segment. Both kinds of store must say so and read the rest, and
// appends must go on at the old end and leave the evidence as it is.
func wantLoss(t *testing.T, st stored, files tree, name string, first, next int64) {
	t.Helper()
	dir, all := files.write(t), st.records
	spyOn(t, dir, nil)
	verify := func(p *log.Partition) {
		t.Helper()
		damage := wantDamage(t, p, all, first, next)
		if damage.File != filepath.Join(dir, name) || !strings.Contains(damage.Error(), fmt.Sprintf("offsets %d to %d", first, next-1)) {
			t.Fatalf("%v does not name %s and its offsets", &damage, name)
		}
		if start, end := p.Bounds(); start != 0 || end != int64(len(all)) {
			t.Fatalf("the bounds are %d and %d, want 0 and %d", start, end, len(all))
		}
	}
	s, p := reopen(t, dir, log.Options{ReadOnly: true})
	verify(p)
	check(t, s.Close())
	wantTree(t, dir, files)

	s, p = reopen(t, dir, log.Options{})
	verify(p)
	all = slices.Concat(all, appendAll(t, p, log.Record{Value: []byte("later"), Time: log.NoTime}))
	verify(p)
	check(t, s.Close())
	s, p = reopen(t, dir, log.Options{})
	verify(p)
	check(t, s.Close())
	wantLogsKept(t, dir, files)
}

// wantLogsKept checks that every log file still begins with the bytes it had.
func wantLogsKept(t *testing.T, dir string, before tree) {
	t.Helper()
	after := readTree(t, dir)
	for name, data := range before {
		if now, ok := after[name]; strings.HasSuffix(name, ".log") && (!ok || !bytes.HasPrefix(now, data)) {
			t.Fatalf("%s was overwritten, cut or deleted", name)
		}
	}
}

func TestAFlippedBitInAnyFieldCostsOnlyItsBatch(t *testing.T) {
	t.Parallel()
	sweep(t)
	rng, st := seeded.Rand(t), buildStore(t, 50)
	for place, name := range st.places() {
		data := st.files[name]
		for _, n := range slices.Compact([]int{0, batchCount(data) / 2, batchCount(data) - 1}) {
			b, position := batchAt(data, n)
			for _, field := range []struct {
				name     string
				at, size int64
			}{
				{"base offset", 0, 8}, {"length", 8, 4}, {"magic", 16, 1}, {"checksum", 17, 4}, {"attributes", 21, 2},
				{"last offset", 23, 4}, {"base timestamp", 27, 8}, {"largest timestamp", 35, 8}, {"producer", 43, 14},
				{"count", 57, 4}, {"records", 61, b.Size() - 61},
			} {
				bit := 8*field.at + rng.Int64N(8*field.size)
				t.Run(fmt.Sprintf("%s segment, batch %d, %s", place, n, field.name), func(t *testing.T) {
					t.Logf("byte %d, bit %d", bit/8, bit%8)
					damaged := bytes.Clone(data)
					damaged[position+bit/8] ^= 1 << (bit % 8)
					wantLoss(t, st, st.files.with(name, damaged), name, b.BaseOffset(), b.NextOffset())
				})
			}
		}
	}
}

// No checksum covers the leader epoch, and nothing that is read depends on it.
func TestAFlippedLeaderEpochCostsNothing(t *testing.T) {
	t.Parallel()
	rng, st := seeded.Rand(t), buildStore(t, 50)
	for _, name := range st.places() {
		damaged := bytes.Clone(st.files[name])
		damaged[12+rng.IntN(4)] ^= 1 << rng.IntN(8)
		dir := st.files.with(name, damaged).write(t)
		for _, readOnly := range []bool{true, false} {
			_, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
			wantLog(t, p, st.records)
			wantLookups(t, p, st.records)
		}
	}
}

func TestAShortenedOrRemovedSegmentCostsOnlyItsOffsets(t *testing.T) {
	t.Parallel()
	sweep(t)
	st := buildStore(t, 80)
	for place, name := range st.places() {
		data := st.files[name]
		first, _ := batchAt(data, 0)
		middle, position := batchAt(data, batchCount(data)/2)
		last, _ := batchAt(data, batchCount(data)-1)
		gone := st.files.with(name, nil)
		for _, suffix := range []string{".index", ".timeindex", ".seal"} {
			gone = gone.with(strings.TrimSuffix(name, ".log")+suffix, nil)
		}
		for how, c := range map[string]struct {
			files tree
			from  batch.Batch
		}{
			"by one byte":             {st.files.with(name, data[:len(data)-1]), last},
			"inside a header":         {st.files.with(name, data[:position+10]), middle},
			"inside the records":      {st.files.with(name, data[:position+65]), middle},
			"between batches":         {st.files.with(name, data[:position]), middle},
			"to nothing":              {st.files.with(name, data[:0]), first},
			"removed":                 {st.files.with(name, nil), first},
			"removed, side files too": {gone, first},
		} {
			t.Run(place+" "+how, func(t *testing.T) {
				wantLoss(t, st, c.files, name, c.from.BaseOffset(), last.NextOffset())
			})
		}
	}
}

func TestShorteningTheActiveSegmentFromOutsideGivesErrors(t *testing.T) {
	t.Parallel()
	for _, path := range writePaths {
		for _, size := range []int64{0, 8 << 10, 100_001} {
			t.Run(fmt.Sprint(path, " to ", size), func(t *testing.T) {
				rng, dir, acked := seeded.Rand(t), t.TempDir(), ledger{}
				opts := path.options(t, dir)
				spyOn(t, dir, nil)
				synctest.Test(t, func(t *testing.T) {
					s := openStore(t, dir, opts)
					topic, err := s.EnsureTopic("t", log.Config{Sync: path.mode})
					check(t, err)
					p := topic.Partitions()[0]
					for range 250 {
						check(t, acked.add(p, rng))
						synctest.Wait() // for the pages ahead
					}
					if path.mapped && !isMapped(t, dir) {
						t.Fatal("the log is not mapped")
					}
					all, err := drain(p.Records(0))
					check(t, err)
					_, beside := reopen(t, dir, log.Options{ReadOnly: true})
					check(t, os.Truncate(partitionFiles(t, dir, ".log")[0], size))

					for _, p := range []*log.Partition{p, beside} {
						got, err := drain(p.Records(0))
						wantErr(t, err, log.ErrCorrupt)
						wantRecords(t, got, all[:len(got)])
						wantErr(t, errOf(p.Get(int64(len(all)-1))), log.ErrCorrupt)
					}
					// An append need not look at the file's size, but nothing may be
					// called durable, and the partition must not go on.
					if err = acked.add(p, rng); err == nil && path.mode != log.SyncAlways {
						err = p.Sync()
					}
					wantErr(t, err, log.ErrFailed)
					wantErr(t, acked.add(p, rng), log.ErrFailed)
					if err := s.Close(); !errors.Is(err, log.ErrFailed) {
						t.Fatalf("Close: %v", err)
					}

					_, p = reopen(t, dir, opts)
					kept, _ := readAround(t, p)
					if path.mode == log.SyncAlways {
						// The journal has them all, and the outcome of the next was unknown.
						if len(kept) < len(all) || len(kept) > len(all) && !bytes.Equal(kept[len(all)].Key, kept[len(kept)-1].Key) {
							t.Fatalf("%d of %d records are left", len(kept), len(all))
						}
						kept = kept[:len(all)]
					}
					wantRecords(t, kept, all[:len(kept)])
					check(t, errOf(p.Append(value("later"))))
				})
			})
		}
	}
}
