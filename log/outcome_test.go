package log_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

func abortMarker(offset int64) []byte {
	return producerBatch(offset, 0x30, 7, log.Record{Key: []byte{0, 0, 0, 0}, Value: make([]byte, 6)})
}

// failing makes the calls that match fail while do runs.
func failing(disk *simfs.Disk, op simfs.Op, path string, fault error, do func() error) error {
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == op && strings.Contains(call.Path, path) && strings.HasSuffix(call.Path, ".log") {
			return fault
		}
		return nil
	})
	defer disk.Intercept(nil)
	return do()
}

// decisionSync returns a test for the first sync after the next write to the state log.
func decisionSync() func(simfs.Call) bool {
	var written atomic.Bool
	return func(call simfs.Call) bool {
		if call.Op == simfs.Write && strings.Contains(call.Path, "__furrow_state") {
			written.Store(true)
		}
		return call.Op == simfs.Sync && written.Swap(false)
	}
}

// withAnAbort runs a test on two partitions that hold "one", an aborted record
// in the first, and "two", all with the key "k".
func withAnAbort(t *testing.T, cfg log.Config, test func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store, a, b *log.Partition)) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Traits{Plain: true}, 0)
		dir, unmount := disk.Mount()
		t.Cleanup(unmount)
		s, a, b := pair(t, dir, cfg)
		check(t, appendBoth(s, keyedValue("k", "one"), a, b))
		wantErr(t, failing(disk, simfs.Write, "t-1", simfs.ErrNoSpace, func() error { return appendBoth(s, keyedValue("k", "aborted"), a, b) }), log.ErrFull)
		if latest := must(a.Latest([]byte("k"))); string(latest.Value) != "one" {
			t.Fatalf("the latest record is %q", latest.Value)
		}
		check(t, appendBoth(s, keyedValue("k", "two"), a, b))
		test(t, disk, dir, s, a, b)
	})
}

func TestAnAbortIsInTheTransactionIndex(t *testing.T) {
	t.Parallel()
	withAnAbort(t, log.Config{KeyIndex: true}, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store, a, _ *log.Partition) {
		wantValues(t, a, "one", "two")
		check(t, s.Close())
		files := disk.Files(filepath.Join(dir, "t-0"))
		var entry struct {
			Version                         int16
			Producer, First, Marker, Stable int64
		}
		index := files["00000000000000000000.txnindex"]
		if n, err := binary.Decode(index, binary.BigEndian, &entry); err != nil || n != len(index) || entry.Marker != 3 || entry.Stable != 4 {
			t.Fatalf("the index is %x", index)
		}
	})
}

func TestCompactionRemovesAbortedRecordsAndSpentMarkers(t *testing.T) {
	t.Parallel()
	withAnAbort(t, log.Config{Compact: true}, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store, a, _ *log.Partition) {
		wantErr(t, failing(disk, simfs.Write, "t-1", simfs.ErrNoSpace, func() error {
			return appendBoth(s, log.Record{Key: []byte("k")}, s.Topics()[0].Partitions()...)
		}), log.ErrFull)
		for range 2 {
			check(t, a.Compact(t.Context()))
		}
		wantOffsets(t, must(drain(a.Backward(log.Newest, log.ReadOptions{Uncommitted: true}))), 4)
		before := len(sent(t, a, 0))
		time.Sleep(25 * time.Hour)
		const markerBytes = 78
		if after := len(sent(t, a, 0)); before-after < markerBytes || before-after >= 2*markerBytes {
			t.Fatalf("the log went from %d to %d bytes, and was to lose one marker", before, after)
		}
		wantValues(t, a, "two")
		if index := disk.Files(filepath.Join(dir, "t-0"))["00000000000000000000.txnindex"]; len(index) != 2*34 {
			t.Fatalf("the index has %d bytes", len(index))
		}
	})
}

func TestAMarkerWaitsForRoomAndItsOutcomeDoesNot(t *testing.T) {
	t.Parallel()
	withAnAbort(t, log.Config{}, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store, a, b *log.Partition) {
		var full atomic.Bool
		isDecision := decisionSync()
		disk.Intercept(func(call simfs.Call) error {
			if isDecision(call) {
				full.Store(true)
			}
			if full.Load() {
				disk.SetFree(0) // another program takes even what the reserve gives up
			}
			return nil
		})
		check(t, appendBoth(s, value("three"), a, b))
		wantValues(t, a, "one", "two", "three")
		wantEnd(t, a, 7)
		check(t, s.Close())
		for _, readOnly := range []bool{true, false} {
			_, a = reopen(t, dir, log.Options{ReadOnly: readOnly})
			wantValues(t, a, "one", "two", "three")
		}
		disk.Intercept(nil)
		disk.SetFree(-1)
		time.Sleep(2 * time.Second)
		wantEnd(t, a, 8)
	})
}

func TestADecisionThatMayBeOnDiskIsNotAborted(t *testing.T) {
	t.Parallel()
	withAnAbort(t, log.Config{}, func(t *testing.T, disk *simfs.Disk, dir string, s *log.Store, a, b *log.Partition) {
		isDecision := decisionSync()
		disk.Intercept(func(call simfs.Call) error {
			if isDecision(call) {
				return simfs.ErrIO
			}
			return nil
		})
		wantErr(t, appendBoth(s, value("three"), a, b), log.ErrFailed)
		disk.Intercept(nil)
		wantValues(t, a, "one", "two")
		wantErr(t, errOf(a.Append(value("x"))), log.ErrFailed)
		wantErr(t, s.Close(), log.ErrFailed)
		s, a = reopen(t, dir, log.Options{})
		wantValues(t, a, "one", "two", "three")
		wantValues(t, s.Topics()[0].Partitions()[1], "one", "two", "three")
	})
}

func TestAReadOnlyStoreFollowsTransactions(t *testing.T) {
	t.Parallel()
	const updates = 200
	dir := t.TempDir()
	s, a, b := pair(t, dir, log.Config{SegmentBytes: 2000})
	_, beside := reopen(t, dir, log.Options{ReadOnly: true})
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for i := range updates {
			if err := errors.Join(appendBoth(s, value(fmt.Sprint(i)), a, b), errOf(a.Append(value(fmt.Sprint(i))))); err != nil {
				t.Error(err)
			}
		}
	})
	seen := 0
	for rec, err := range beside.Follow(t.Context(), log.Oldest) {
		check(t, err)
		if string(rec.Value) != fmt.Sprint(seen/2) {
			t.Fatalf("record %d is %q", seen, rec.Value)
		}
		seen++
		if seen == 2*updates {
			break
		}
	}
}

func TestATransactionThatKafkaLeftOpenHoldsAllUntilItIsAborted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := tree{logFile(0): slices.Concat(plainBatches(0, 2), transactionBatch(2)), logFile(3): plainBatches(3, 5)}.write(t)
		var said messages
		s, _ := reopen(t, dir, log.Options{Logger: said.logger()})
		if !strings.Contains(said.String(), "producer=7 offset=2") {
			t.Fatalf("the log says %q", said.String())
		}
		must(s.EnsureTopic("t", log.Config{RetainBytes: 1, KeyIndex: true}))
		time.Sleep(time.Minute)
		check(t, s.Close())

		s, p := reopen(t, dir, log.Options{})
		_, beside := reopen(t, dir, log.Options{ReadOnly: true})
		must(s.EnsureTopic("t", log.Config{KeyIndex: true}))
		if start, end := p.Bounds(); start > 2 || end != 2 || !slices.Equal(p.OpenTransactions(), []log.OpenTransaction{{Producer: 7, First: 2}}) {
			t.Fatalf("the log is from %d to %d, with %v open", start, end, p.OpenTransactions())
		}
		wantErr(t, errOf(p.AppendIfLatest([]byte("k"), log.NoRecord, keyedValue("k", "v"))), log.ErrInvalid)
		wantErr(t, p.AbortTransaction(8), log.ErrNotFound)
		wantErr(t, beside.AbortTransaction(7), log.ErrReadOnly)
		go func() {
			time.Sleep(time.Second)
			if err := p.AbortTransaction(7); err != nil {
				t.Error(err)
			}
		}()
		for _, q := range []*log.Partition{p, beside} {
			wantOffsets(t, must(q.NewReader(2, log.ReadOptions{}).Fetch(t.Context())), 3, 4)
			wantEnd(t, q, 6)
		}
	})
}

func TestTheTransactionIndexIsNeverTrustedOverAMarker(t *testing.T) {
	t.Parallel()
	data := slices.Concat(transactionBatch(0), abortMarker(1), transactionBatch(2), commitMarker(3), transactionBatch(4), abortMarker(5))
	wrong := slices.Concat(make([]byte, 9), []byte{7}, make([]byte, 7), []byte{2}, make([]byte, 7), []byte{3}, make([]byte, 8))
	for _, index := range [][]byte{nil, wrong} {
		_, p := reopen(t, tree{logFile(0): data}.with("t-0/00000000000000000000.txnindex", index).write(t), log.Options{})
		wantOffsets(t, must(drain(p.Records(log.Oldest))), 2)
	}
}

func TestAnAbortOutlivesTheRepairOfItsMarker(t *testing.T) {
	t.Parallel()
	dir := tree{logFile(0): slices.Concat(plainBatches(0, 1), transactionBatch(1))}.write(t)
	s, p := reopen(t, dir, log.Options{})
	check(t, p.AbortTransaction(7))
	appendAll(t, p, value("after"))
	check(t, s.Close())
	files := readTree(t, dir)
	marker := int64(len(plainBatches(0, 1)) + len(transactionBatch(1)))
	dir = files.with(logFile(0), flipped(files[logFile(0)], marker+65)).write(t)
	check(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})))
	_, p = reopen(t, dir, log.Options{})
	wantOffsets(t, must(drain(p.Records(log.Oldest))), 0, 3)
}

func TestKafkasProducersGoOnWhereTheyWere(t *testing.T) {
	t.Parallel()
	c := fixtureLoad(t, "idempotent")
	var last struct {
		Producers []struct{ ProducerID, LastSequence int64 }
	}
	check(t, json.NewDecoder(bytes.NewReader(must(os.ReadFile(filepath.Join(c.dir, "lookups.json"))))).Decode(&last))
	s := fixtureOpen(t, c.copy(t), false)
	defer s.Close()
	if len(last.Producers) == 0 {
		t.Fatal("the case has no producers")
	}
	for i, producer := range last.Producers {
		wantOnce(t, c.partition(t, s), producer.ProducerID, producer.LastSequence+1, 1, c.LogEndOffset+int64(i))
	}
}

// afterPowerCuts visits what some power cuts leave of the first partition, as a
// read-only and then a writable store finds it.
func afterPowerCuts(t *testing.T, disk *simfs.Disk, visit func(p *log.Partition, readOnly bool)) {
	t.Helper()
	for seed := range uint64(20) {
		dir, unmount := disk.PowerCut(seed).Mount()
		t.Cleanup(unmount)
		for _, readOnly := range []bool{true, false} {
			s, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
			visit(p, readOnly)
			check(t, s.Close())
		}
	}
}

func TestAnAbortOutlivesItsMarkerBehindTheRecoveryPoint(t *testing.T) {
	t.Parallel()
	withAnAbort(t, log.Config{Sync: log.SyncManual}, func(t *testing.T, disk *simfs.Disk, _ string, s *log.Store, a, b *log.Partition) {
		wantErr(t, failing(disk, simfs.Write, "t-1", simfs.ErrNoSpace, func() error { return appendBoth(s, value("aborted"), a, b) }), log.ErrFull)
		upkeepPass(2 * time.Second) // the recovery point is saved between the batch and its marker
		afterPowerCuts(t, disk, func(p *log.Partition, _ bool) { wantValues(t, p, "one", "two") })
	})
}

func TestAPowerCutKeepsOwnAndMirroredTransactionsApart(t *testing.T) {
	t.Parallel()
	withAnAbort(t, log.Config{Sync: log.SyncManual}, func(t *testing.T, disk *simfs.Disk, _ string, s *log.Store, a, _ *log.Partition) {
		foreign := transactionBatch(6)
		binary.BigEndian.PutUint32(foreign[12:], 1) // its epoch
		check(t, errOf(a.AppendBatches(bytes.NewReader(foreign))))
		afterPowerCuts(t, disk, func(p *log.Partition, _ bool) { wantValues(t, p, "one", "two") })

		check(t, a.AbortTransaction(7))
		afterPowerCuts(t, disk, func(p *log.Partition, _ bool) { wantEnd(t, p, 8) })

		check(t, appendBoth(s, value("three"), a))
		afterPowerCuts(t, disk, func(p *log.Partition, _ bool) { wantValues(t, p, "one", "two", "three") })
	})
}
