package log_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// storedBatches returns the batches in the files of partition t-0.
func storedBatches(t *testing.T, dir string) (all []batch.Batch) {
	t.Helper()
	for _, path := range must(filepath.Glob(filepath.Join(dir, "t-0", "*"+segment.Log))) {
		all = append(all, splitBatches(must(vfs.ReadFile(vfs.Host, path, 1<<24)))...)
	}
	return all
}

// committedForKafka returns the offsets of the batches that Kafka's committed reads show in
// t-0: up to the first transaction without a marker, and without those that are listed as aborted.
func committedForKafka(t *testing.T, dir string) (shown []int64) {
	t.Helper()
	var listed []sidefile.Abort
	for _, path := range must(filepath.Glob(filepath.Join(dir, "t-0", "*"+segment.Log))) {
		listed = append(listed, must(sidefile.ReadAborts(vfs.Host, strings.TrimSuffix(path, segment.Log)+sidefile.TxnIndexSuffix))...)
	}
	open, aborting := map[int64]int64{}, map[int64]bool{}
	for _, b := range storedBatches(t, dir) {
		check(t, b.Check())
		listed = slices.DeleteFunc(listed, func(a sidefile.Abort) bool {
			aborting[a.Producer] = aborting[a.Producer] || a.First < b.NextOffset()
			return a.First < b.NextOffset()
		})
		id := b.ProducerID()
		if marker, ends := b.Marker(); ends {
			delete(open, id)
			aborting[id] = aborting[id] && marker != batch.Abort
			continue
		}
		if _, isOpen := open[id]; b.IsTransactional() && !isOpen {
			open[id] = b.BaseOffset()
		}
		if !b.IsTransactional() || !aborting[id] {
			shown = append(shown, b.BaseOffset())
		}
	}
	for first := range maps.Values(open) {
		shown = slices.DeleteFunc(shown, func(offset int64) bool { return offset >= first })
	}
	return shown
}

// wantRepairedTo repairs a store, after which both Kafka and Furrow must show just those offsets.
func wantRepairedTo(t *testing.T, files tree, want ...int64) {
	t.Helper()
	dir := files.write(t)
	check(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})))
	if got := committedForKafka(t, dir); !slices.Equal(got, want) {
		t.Fatalf("Kafka shows %v, want %v", got, want)
	}
	repaired := readTree(t, dir)
	if report := must(log.Repair(t.Context(), dir, log.RepairOptions{})); len(report.Damage) > 0 {
		t.Fatalf("a second repair finds %+v", report)
	}
	wantTreeButOwner(t, dir, repaired)
	for _, readOnly := range []bool{true, false} {
		s, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
		wantOffsets(t, recordsOf(p), want...)
		check(t, s.Close())
	}
}

// snapshotted is a producer in Kafka's snapshot.
type snapshotted struct {
	ID           int64
	_            int16
	LastSequence int32
	LastOffset   int64
	_            [16]byte
	Open         int64
}

func kafkaSnapshot(producers ...snapshotted) []byte {
	body := must(binary.Append(binary.BigEndian.AppendUint32(nil, uint32(len(producers))), binary.BigEndian, producers))
	return append(binary.BigEndian.AppendUint32([]byte{0, 1}, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))), body...)
}

func fileAt(base int64, suffix string) string { return "t-0/" + segment.Name(base, suffix) }

func TestRepairReplacesAMarkerOfKafkas(t *testing.T) {
	t.Parallel()
	zeros, data := make([]byte, len(commitMarker(0))), transactionBatch
	aborts := func(first, marker int64) []byte {
		return sidefile.MarshalAborts([]sidefile.Abort{{Producer: 7, First: first, Marker: marker, Stable: marker + 1}})
	}
	index, snapshot := fileAt(0, sidefile.TxnIndexSuffix), fileAt(5, ".snapshot")
	for name, c := range map[string]struct {
		files tree
		want  []int64
	}{
		"a commit that the snapshot knows to have ended": {
			tree{logFile(0): slices.Concat(data(0), zeros, plainBatches(2, 5)), snapshot: kafkaSnapshot()}, []int64{0, 2, 3, 4}},
		"an abort before the producer's next commit": {
			tree{logFile(0): slices.Concat(data(0), zeros, data(2), commitMarker(3), plainBatches(4, 5)), index: aborts(0, 1)}, []int64{2, 4}},
		"a commit before the producer's next abort": {
			tree{logFile(0): slices.Concat(data(0), zeros, data(2), abortMarker(3), plainBatches(4, 5)), index: aborts(2, 3)}, []int64{0, 4}},
		"a commit before the producer's open transaction": {
			tree{logFile(0): slices.Concat(data(0), zeros, plainBatches(2, 4), data(4)), snapshot: kafkaSnapshot(snapshotted{ID: 7, Open: 4})}, []int64{0, 2, 3}},
		"an abort that goes with all its records": {
			tree{logFile(0): slices.Concat(zeros, zeros, data(2), commitMarker(3), plainBatches(4, 5)), index: aborts(0, 1)}, []int64{2, 4}},
		"an abort in a segment that is lost": {
			tree{logFile(0): data(0), logFile(1): zeros, fileAt(1, sidefile.TxnIndexSuffix): aborts(0, 1), logFile(2): plainBatches(2, 5)}, []int64{2, 3, 4}},
		"an abort that is gone with its segment and list": {
			tree{logFile(0): slices.Concat(data(0), abortMarker(1), data(2)), index: aborts(0, 1), logFile(5): {}, snapshot: kafkaSnapshot()}, nil},
		"a commit beside a list that is whole": {
			tree{logFile(0): slices.Concat(data(0), abortMarker(1), data(2), zeros, plainBatches(4, 5)), index: aborts(0, 1), snapshot: kafkaSnapshot()}, []int64{2, 4}},
		"a commit at the very end": {
			tree{logFile(0): slices.Concat(plainBatches(0, 3), data(3), flipped(commitMarker(4), 30))}, []int64{0, 1, 2, 3}},
		"an abort that an earlier release has given up": {
			tree{logFile(0): slices.Concat(data(0), plainBatches(2, 5)), index: aborts(0, 1)}, []int64{2, 3, 4}},
		"no marker, in a transaction that goes on": {
			tree{logFile(0): slices.Concat(data(0), zeros, data(2), abortMarker(3), plainBatches(4, 5)), index: aborts(0, 3)}, []int64{4}},
		"no marker, in a transaction that is open": {
			tree{logFile(0): slices.Concat(plainBatches(0, 1), data(1), zeros, plainBatches(3, 5)), snapshot: kafkaSnapshot(snapshotted{ID: 7, Open: 1})}, []int64{0}},
	} {
		t.Run(name, func(t *testing.T) { wantRepairedTo(t, c.files.with(kafkaCheckpoint, checkpointAt(5)), c.want...) })
	}
}

func TestRepairReadsTheOutcomeInADamagedMarker(t *testing.T) {
	t.Parallel()
	for _, at := range []int64{10, 18, 22, 30, 50, 55, 65, 69, 77} {
		for marker, want := range map[string][]int64{string(commitMarker(1)): {0, 2}, string(abortMarker(1)): {2}} {
			t.Run(fmt.Sprint(at, want), func(t *testing.T) {
				data := slices.Concat(transactionBatch(0), flipped([]byte(marker), at), plainBatches(2, 3))
				wantRepairedTo(t, tree{logFile(0): data, kafkaCheckpoint: checkpointAt(3)}, want...)
			})
		}
	}
}

func TestRepairReplacesTheStoresOwnMarkers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, a, b := pair(t, dir, log.Config{})
	for range 2 {
		check(t, appendBoth(s, value("x"), a, b))
	}
	appendAll(t, a, value("after"))
	check(t, s.Close())
	files := readTree(t, dir)
	for _, n := range []int{1, 3} {
		data := bytes.Clone(files[logFile(0)])
		marker, _ := batchAt(data, n)
		clear(marker)
		wantRepairedTo(t, files.with(logFile(0), data), 0, 2, 4)
		if n == 1 { // the later marker shows that there was this one
			wantRepairedTo(t, files.with(logFile(0), data).with("t-0/furrow.state", nil).with(logFile(5), []byte{}), 0, 2, 4)
		}
	}
}

func TestRepairCommitsNothingBesideADeletedListOfAborts(t *testing.T) {
	t.Parallel()
	data := slices.Concat(transactionBatch(0), abortMarker(1), transactionBatch(2), make([]byte, len(abortMarker(3))), plainBatches(4, 5))
	dir := tree{logFile(0): data, fileAt(5, ".snapshot"): kafkaSnapshot(), kafkaCheckpoint: checkpointAt(5)}.write(t)
	check(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})))
	_, p := reopen(t, dir, log.Options{})
	wantOffsets(t, recordsOf(p), 4)
}

func TestRepairNamesAnAbortThatItCannotRuleOut(t *testing.T) {
	t.Parallel()
	data := transactionBatch
	files := tree{
		logFile(0):      slices.Concat(data(0), abortMarker(1), data(2), make([]byte, len(abortMarker(3))), data(4), commitMarker(5)),
		kafkaCheckpoint: checkpointAt(6),
	}
	notes := strings.Join(must(log.Repair(t.Context(), files.write(t), log.RepairOptions{})).Notes, "\n")
	if !strings.Contains(notes, "producer 7 from offset 2 are taken to end as its next do") {
		t.Fatalf("the notes are %q", notes)
	}
}

// The list of aborts is not synced, so a power cut can take it.
func TestRepairDoesNotCommitWhatTheStoreHasAborted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, _, _ := pair(t, dir, log.Config{})
	check(t, s.Close())
	undecided := batch.Batch(transactionBatch(0))
	undecided.SetProducer(batch.Producer{ID: txn.FirstID, Transactional: true})
	dir = readTree(t, dir).with(logFile(0), undecided).write(t)

	s, a, b := pair(t, dir, log.Config{})
	check(t, appendBoth(s, value("x"), a, b))
	check(t, a.Sync())
	crashed := readTree(t, dir)
	check(t, s.Close())
	for _, files := range []tree{crashed, readTree(t, dir)} {
		data := bytes.Clone(files[logFile(0)])
		marker, _ := batchAt(data, 1)
		clear(marker)
		wantRepairedTo(t, files.with(logFile(0), data).with(fileAt(0, sidefile.TxnIndexSuffix), nil), 2)
	}
}

func TestTruncationDoesNotTakeADamagedMarkerFromItsTransaction(t *testing.T) {
	t.Parallel()
	data := slices.Concat(plainBatches(0, 1), transactionBatch(1), commitMarker(2), plainBatches(3, 4))
	dir := tree{logFile(0): data}.write(t)
	check(t, openStore(t, dir, log.Options{}).Close())
	_, position := batchAt(data, 2)
	_, p := reopen(t, readTree(t, dir).with(logFile(0), flipped(data, position+30)).write(t), log.Options{})
	wantErr(t, p.TruncateAfter(1), log.ErrInvalid)
	check(t, p.TruncateAfter(0))
}
