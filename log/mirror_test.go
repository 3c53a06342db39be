package log_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// sent returns what a source sends to a mirror that has got as far as next.
func sent(t testing.TB, source *log.Partition, next int64) []byte {
	t.Helper()
	var stream bytes.Buffer
	start, _ := source.Bounds()
	check(t, errOf(source.CopyTo(&stream, max(next-1, start), math.MaxInt64)))
	return stream.Bytes()
}

func resume(t testing.TB, source, mirror *log.Partition) error {
	t.Helper()
	return errOf(mirror.AppendBatches(bytes.NewReader(sent(t, source, must(mirror.AppendBatches(new(bytes.Buffer)))))))
}

func TestAMirrorResumesAfterABreakAnywhere(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	for _, mode := range allModes {
		cfg := log.Config{Sync: mode, SegmentBytes: 3000, Compression: allCodecs[rng.IntN(len(allCodecs))]}
		s, source := create(t, t.TempDir(), cfg)
		fill(t, source, rng, 3)
		check(t, source.TruncateBefore(log.Newest))
		for range 10 {
			fill(t, source, rng, 2)
			check(t, appendBoth(s, value("tx"), source, source))
		}
		_, end := source.Bounds()
		wantOnce(t, source, 7, 0, 1, end)

		dir := t.TempDir()
		s, mirror := create(t, dir, cfg)
		for next := int64(0); next <= end; {
			stream := sent(t, source, next)
			var err error
			next, err = mirror.AppendBatches(iotest.HalfReader(bytes.NewReader(stream[:min(rng.IntN(len(stream)+500), len(stream))])))
			if err != nil {
				wantErr(t, err, io.ErrUnexpectedEOF)
			}
			check(t, s.Close())
			s, mirror = reopen(t, dir, log.Options{})
		}
		wantLog(t, mirror, must(drain(source.Records(log.Oldest))))
		if !bytes.Equal(sent(t, mirror, 0), sent(t, source, 0)) {
			t.Fatal("the mirror's batches are not the source's")
		}
		wantOnce(t, mirror, 7, 0, 1, end)
	}
}

func TestAMirrorHoldsATransactionUntilItsMarkerComes(t *testing.T) {
	t.Parallel()
	s, source := create(t, t.TempDir(), log.Config{})
	check(t, errors.Join(appendBoth(s, value("one"), source), appendBoth(s, value("two"), source)))
	stream, dir := sent(t, source, 0), t.TempDir()
	s, mirror := create(t, dir, log.Config{})
	check(t, errOf(mirror.AppendBatches(bytes.NewReader(stream[:batch.Batch(stream).Size()]))))
	check(t, s.Close())
	for _, readOnly := range []bool{true, false} {
		s, mirror = reopen(t, dir, log.Options{ReadOnly: readOnly})
		wantValues(t, mirror)
		if len(mirror.OpenTransactions()) != 1 {
			t.Fatalf("the open transactions are %v", mirror.OpenTransactions())
		}
	}
	check(t, errors.Join(resume(t, source, mirror), appendBoth(s, value("own"), mirror)))
	wantValues(t, mirror, "one", "two", "own")
}

func TestAMirrorKeepsGapsOnlyWhereCompactionLeavesThem(t *testing.T) {
	t.Parallel()
	rng, cfg := seeded.Rand(t), log.Config{Compact: true, SegmentBytes: 2000}
	_, source := create(t, t.TempDir(), cfg)
	appendAll(t, source, keyedValue("stays", "x"))
	dir := t.TempDir()
	_, mirror := create(t, dir, log.Config{Compact: true})
	for range 4 {
		compactFill(t, source, rng, 40, 10)
		check(t, errors.Join(source.Compact(t.Context()), resume(t, source, mirror)))
	}
	check(t, errors.Join(mirror.Compact(t.Context()), resume(t, source, mirror)))
	wantLog(t, mirror, must(drain(source.Records(log.Oldest))))
	compactWantSound(t, dir)

	_, plain := create(t, t.TempDir(), log.Config{})
	wantErr(t, resume(t, source, plain), log.ErrConflict)
	wantValues(t, plain, "x")
}

func TestAMirrorRefusesASourceThatHasDiverged(t *testing.T) {
	t.Parallel()
	for name, diverge := range map[string]func(source, mirror *log.Partition) error{
		"the source is cut and goes on": func(source, _ *log.Partition) error {
			return errors.Join(source.TruncateAfter(1), errOf(source.Append(value("other"))), errOf(source.Append(value("more"))))
		},
		"its new batch reaches over the end": func(source, _ *log.Partition) error {
			return errors.Join(source.TruncateAfter(1), errOf(source.Append(value("c"), value("more"))))
		},
		"the mirror has taken an append": func(source, mirror *log.Partition) error {
			return errors.Join(errOf(mirror.Append(value("d"))), errOf(source.Append(value("d"))), errOf(source.Append(value("more"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, source := create(t, t.TempDir(), log.Config{})
			_, mirror := create(t, t.TempDir(), log.Config{})
			for _, text := range []string{"a", "b", "c"} {
				appendAll(t, source, value(text))
			}
			check(t, errors.Join(resume(t, source, mirror), diverge(source, mirror)))
			_, end := mirror.Bounds()
			wantErr(t, resume(t, source, mirror), log.ErrConflict)
			if end == 4 { // the epoch tells even without an overlap
				wantErr(t, errOf(mirror.AppendBatches(bytes.NewReader(sent(t, source, end+1)))), log.ErrConflict)
			}
			wantEnd(t, mirror, end)
		})
	}
}

func TestAMirrorStoresNothingThatWasDamagedOnTheWay(t *testing.T) {
	t.Parallel()
	_, source := create(t, t.TempDir(), log.Config{})
	for range 3 {
		appendAll(t, source, value("abc"))
	}
	want, stream := must(drain(source.Records(0))), sent(t, source, 0)
	size := batch.Batch(stream).Size()
	s := openStore(t, t.TempDir(), log.Options{})
	mirror := must(s.EnsureTopic("t", log.Config{Sync: log.SyncManual})).Partitions()[0]
	for at := size; at < 2*size; at++ {
		if field := at - size; field >= 12 && field < 16 {
			continue // the leader epoch, which nothing vouches for
		}
		if next, err := mirror.AppendBatches(bytes.NewReader(flipped(stream, at))); err == nil || next > 1 {
			t.Fatalf("with byte %d flipped, the mirror gets to %d: %v", at, next, err)
		}
	}
	check(t, resume(t, source, mirror))
	wantLog(t, mirror, want)
}

func TestMirrorsThatSawDifferentGapsCanFollowEachOther(t *testing.T) {
	t.Parallel()
	cfg := log.Config{Compact: true}
	_, source := create(t, t.TempDir(), cfg)
	_, early := create(t, t.TempDir(), cfg)
	_, late := create(t, t.TempDir(), cfg)
	appendAll(t, source, keyedValue("stays", "x"))
	for _, text := range []string{"a", "b", "c", "d"} {
		appendAll(t, source, keyedValue("k", text))
		if text == "b" {
			check(t, resume(t, source, early))
		}
	}
	check(t, errors.Join(source.Compact(t.Context()), resume(t, source, late), resume(t, late, early)))
	wantValues(t, early, "x", "a", "b", "d")
	check(t, errOf(late.AppendBatches(bytes.NewReader(sent(t, early, 0)))))
	wantValues(t, late, "x", "d")
}

func TestAMirrorThatLostItsStateShowsNothingUncommitted(t *testing.T) {
	t.Parallel()
	s, source := create(t, t.TempDir(), log.Config{})
	check(t, appendBoth(s, value("open"), source))
	stream, dir := sent(t, source, 0), t.TempDir()
	s, mirror := create(t, dir, log.Config{SegmentBytes: 100})
	check(t, errOf(mirror.AppendBatches(bytes.NewReader(stream[:batch.Batch(stream).Size()]))))
	check(t, errors.Join(errOf(mirror.Append(value("plain"))), s.Close()))
	dir = readTree(t, dir).with("t-0/furrow.state", nil).write(t)
	for _, readOnly := range []bool{true, false} {
		_, mirror = reopen(t, dir, log.Options{ReadOnly: readOnly})
		wantValues(t, mirror, "plain")
	}
}

func TestAReadOnlyStoreDoesNotAbortWhatWasMirroredDuringItsLook(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, disk *simfs.Disk, dir string) {
		s, source := create(t, t.TempDir(), log.Config{})
		check(t, appendBoth(s, value("one"), source))
		stream := sent(t, source, 0)
		s, mirror := create(t, dir, log.Config{})
		_, beside := reopen(t, dir, log.Options{ReadOnly: true})
		r := beside.NewReader(log.Oldest, log.ReadOptions{})
		upkeepPass(0)
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Stat && strings.HasSuffix(call.Path, ".log") {
				disk.Intercept(nil)
				check(t, errors.Join(errOf(mirror.AppendBatches(bytes.NewReader(stream[:batch.Batch(stream).Size()]))), s.Close()))
			}
			return nil
		})
		wantOffsets(t, must(r.Poll()))
		_, mirror = reopen(t, dir, log.Options{})
		check(t, resume(t, source, mirror))
		wantOffsets(t, must(r.Poll()), 0)
	})
}
