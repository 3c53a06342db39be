package log_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/furrow/furrow/log"
)

// readMeter counts what is read of the files with a suffix.
type readMeter struct{ calls, bytes atomic.Int64 }

func meterReads(t *testing.T, dir, suffix string) *readMeter {
	m := new(readMeter)
	spyOn(t, dir, func(c fileCall) error {
		if c.op == "read" && strings.HasSuffix(c.path, suffix) {
			m.calls.Add(1)
			m.bytes.Add(c.bytes)
		}
		return nil
	})
	return m
}

func (m *readMeter) during(do func()) (calls, bytes int64) {
	calls, bytes = m.calls.Load(), m.bytes.Load()
	do()
	return m.calls.Load() - calls, m.bytes.Load() - bytes
}

// interleaved returns records whose keys take turns.
func interleaved(count, keys int) []log.Record {
	recs := make([]log.Record, count)
	for i := range recs {
		recs[i] = log.Record{Key: fmt.Append(nil, i%keys), Value: fmt.Appendf(nil, "%0100d", i), Time: time.UnixMilli(1)}
	}
	return recs
}

func historyOf(recs []log.Record, key string) []log.Record {
	recs = slices.DeleteFunc(slices.Clone(recs), func(r log.Record) bool { return string(r.Key) != key })
	slices.Reverse(recs)
	return recs
}

func TestHistoryReadsEachBatchOnce(t *testing.T) {
	t.Parallel()
	for _, codec := range []log.Codec{log.Uncompressed, log.Snappy} {
		dir := t.TempDir()
		reads := meterReads(t, dir, ".log")
		_, p := create(t, dir, log.Config{KeyIndex: true, Compression: codec})
		var all []log.Record
		for range 3 {
			all = append(all, appendAll(t, p, interleaved(3000, 10)...)...)
		}
		check(t, errOf(p.Latest([]byte("3"))))
		calls, _ := reads.during(func() {
			got, err := drain(p.History([]byte("3")))
			check(t, err)
			wantRecords(t, got, historyOf(all, "3"))
		})
		if calls > 20 {
			t.Errorf("%v: 900 records in 3 batches took %d reads", codec, calls)
		}
	}
}

func TestHistorySearchesTheIndexForManyRecordsAtOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	reads := meterReads(t, dir, ".keys")
	s, p := create(t, dir, log.Config{KeyIndex: true, Sync: log.SyncManual})
	var all []log.Record
	for _, rec := range interleaved(4000, 2) {
		all = append(all, appendAll(t, p, rec)...)
	}
	history := func() {
		got, err := drain(p.History([]byte("1")))
		check(t, err)
		wantRecords(t, got, historyOf(all, "1"))
	}
	history() // from the heap
	check(t, s.Close())
	_, p = reopen(t, dir, log.Options{})
	calls, _ := reads.during(history)
	if calls == 0 || calls > 1000 {
		t.Errorf("2000 records took %d reads of the index", calls)
	}
}

func TestHistoryLeavesOutWhatIsRemovedMeanwhile(t *testing.T) {
	t.Parallel()
	_, p := create(t, t.TempDir(), log.Config{KeyIndex: true})
	all := appendAll(t, p, interleaved(100, 1)...)
	var got []log.Record
	for rec, err := range p.History([]byte("0")) {
		check(t, err)
		got = append(got, rec)
		switch rec.Offset {
		case 90:
			check(t, p.TruncateAfter(49))
		case 40:
			check(t, p.TruncateBefore(30))
		}
	}
	wantRecords(t, got, historyOf(slices.Concat(all[30:50], all[90:]), "0"))
}

func TestGetReadsOneBatchAmongTransactions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	reads := meterReads(t, dir, ".log")
	s, p := create(t, dir, log.Config{})
	for range 5 {
		check(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, interleaved(1000, 1)...) }))
	}
	_, bytes := reads.during(func() { check(t, errOf(p.Get(2500))) })
	if bytes > 150_000 {
		t.Errorf("it read %d bytes for a batch of 110,000", bytes)
	}
}

func TestFollowGoesOnWithoutReadingItsBatchAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	reads := meterReads(t, dir, ".log")
	_, p := create(t, dir, log.Config{})
	all := appendAll(t, p, interleaved(1000, 1)...)
	r := p.NewReader(0, log.ReadOptions{})
	next := func() (log.Record, error) {
		for rec, err := range r.Follow(t.Context()) {
			return rec, err
		}
		return log.Record{}, nil
	}
	var got []log.Record
	calls, _ := reads.during(func() {
		for range 100 {
			rec, err := next()
			check(t, err)
			got = append(got, rec)
		}
	})
	wantRecords(t, got, all[:100])
	if calls > 5 {
		t.Errorf("100 records of one batch took %d reads", calls)
	}

	check(t, p.TruncateAfter(99))
	want := appendAll(t, p, interleaved(3, 2)...)
	rec, err := next()
	check(t, err)
	wantRecords(t, []log.Record{rec}, want[:1])
	check(t, p.TruncateBefore(102))
	wantErr(t, errOf(next()), log.ErrOutOfRange)
}

func TestTheFirstAppendOnceAfterACrashReadsOnlyTheTail(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const count = 100
		rec := log.Record{Value: make([]byte, 64<<10)}
		dir := t.TempDir()
		s, p := create(t, dir, log.Config{Sync: log.SyncManual})
		for i := range int64(count) {
			check(t, errOf(p.AppendOnce(1, i, rec)))
		}
		check(t, p.Sync())
		time.Sleep(2 * time.Second)
		check(t, errOf(p.AppendOnce(1, count, rec)))
		check(t, p.Sync())
		time.Sleep(time.Minute)
		crashed := readTree(t, dir).write(t)
		check(t, s.Close())

		reads := meterReads(t, crashed, ".log")
		_, p = reopen(t, crashed, log.Options{})
		_, bytes := reads.during(func() {
			for _, sequence := range []int64{count - 1, count, count + 1} { // two repeats, and a new one
				first, err := p.AppendOnce(1, sequence, rec)
				check(t, err)
				if first != sequence {
					t.Errorf("sequence %d is at offset %d", sequence, first)
				}
			}
		})
		if bytes > 1<<20 {
			t.Errorf("it read %d bytes", bytes)
		}
	})
}

func TestAWaitingFollowerLetsGoOfWhatItHasRead(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		for _, codec := range []log.Codec{log.Uncompressed, log.Snappy} {
			synctest.Test(t, func(t *testing.T) {
				_, p := create(t, t.TempDir(), log.Config{Compression: codec})
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				values := make(chan weak.Pointer[byte], 1)
				go func() {
					for rec, err := range p.NewReader(0, log.ReadOptions{Reuse: reuse}).Follow(ctx) {
						if err == nil {
							values <- weak.Make(&rec.Value[0])
						}
					}
				}()
				for range 2 {
					appendAll(t, p, log.Record{Value: make([]byte, 1<<20)})
					read := <-values
					time.Sleep(2 * time.Second)
					runtime.GC()
					if read.Value() != nil {
						t.Errorf("with Reuse %t and %v, the follower keeps its last record", reuse, codec)
					}
				}
			})
		}
	}
}
