package clients

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// pasts each change topic name, which writeTransactions has filled, and return what is left of its records.
var pasts = map[string]func(t *testing.T, store *log.Store, name string, committed []record) []record{
	"transactions": func(_ *testing.T, _ *log.Store, _ string, committed []record) []record { return committed },
	"truncated": func(t *testing.T, store *log.Store, name string, committed []record) []record {
		check(t, only(store, name).TruncateBefore(committed[7].offset)) // inside a batch
		return committed[7:]
	},
	"compacted": func(t *testing.T, store *log.Store, name string, committed []record) (left []record) {
		must(store.EnsureTopic(name, log.Config{Sync: log.SyncManual, Compact: true}))
		check(t, only(store, name).Compact(t.Context()))
		for i, r := range committed {
			if !slices.ContainsFunc(committed[i+1:], func(newer record) bool { return newer.key == r.key }) {
				left = append(left, r)
			}
		}
		return left
	},
	"erased": func(t *testing.T, store *log.Store, name string, committed []record) []record {
		// The first and the last record, a batch's beginning, its end, and the whole of another.
		for _, i := range []int{0, 3, 8, 9, 10, 11, len(committed) - 1} {
			must(only(store, name).Erase(t.Context(), []byte(committed[i].key)))
		}
		left := stored(t, store, name)
		if len(left) == 0 || len(left) > len(committed)-7 {
			t.Fatalf("%d of %d records are left", len(left), len(committed))
		}
		return left
	},
	"repacked": func(t *testing.T, store *log.Store, name string, committed []record) []record {
		must(store.EnsureTopic(name, log.Config{Sync: log.SyncManual, Repack: log.Zstd, SegmentAge: time.Millisecond}))
		await(t, "the repacking", func() bool {
			return slices.ContainsFunc(batchesOf(t, store, name, 0), func(b batch.Batch) bool { return b.Codec() == log.Zstd })
		})
		return committed
	},
}

// The clients read as they do by default, which for the Go ones is without regard to transactions.
func TestOnlyCommittedRecordsAreRead(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		dir := t.TempDir()
		store, want := must(log.Open(dir, log.Options{Logger: slog.New(slog.DiscardHandler)})), map[string][]record{}
		defer store.Close()
		for name, past := range pasts {
			want[name] = past(t, store, name, writeTransactions(t, store, name))
		}
		check(t, store.Close())

		server, members := serve(t, dir), map[string]*member{}
		for name := range pasts {
			members[name] = join(t, c, server.endpoint, name, name)
		}
		// One more record shows that a member gets past the aborted ones at the end.
		beside := inspect(t, dir)
		for name, m := range members {
			await(t, "the records of "+name, func() bool { return len(m.received()) >= len(want[name]) })
			_, end := only(beside, name).Bounds()
			check(t, franzGo{}.produce(patient(t), server.endpoint, name, log.Uncompressed, firstRecords(1)))
			key, value := numbered(0)
			want[name] = append(want[name], record{0, end, key, value})
		}
		for name, m := range members {
			t.Run(name, func(t *testing.T) { m.wantExactly(t, want[name]) })
		}
	})
}

func only(store *log.Store, topic string) *log.Partition {
	return must(store.Topic(topic)).Partitions()[0]
}

// writeTransactions fills a new topic with plain appends and transactions, of which the first, the last
// and some others are aborted. Only a crash aborts an Update, so the topic is a copy with other markers.
func writeTransactions(t *testing.T, store *log.Store, name string) (committed []record) {
	const rounds = 41
	isAborted := func(round int) bool { return round%10 == 0 || round%10 == 5 || round%10 == 6 }
	cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 8 << 10}
	source := must(store.CreateTopic(name+".source", cfg)).Partitions()[0]
	var aborts []bool
	for round := range rounds {
		_, first := source.Bounds()
		var records []log.Record
		for i := range 3 {
			key, value := numbered(round*3 + i)
			if i == 1 && round%3 == 0 {
				key = fmt.Sprint("once-", round) // outlasts compaction, between two that do not
			}
			records = append(records, log.Record{Key: []byte(key), Value: []byte(value)})
			if !isAborted(round) {
				committed = append(committed, record{0, first + int64(i), key, value})
			}
		}
		if round%10 == 2 || round%10 == 3 {
			must(source.Append(records...))
			continue
		}
		other := must(store.EnsureTopic("other", cfg)).Partitions()[0]
		check(t, store.Update(func(tx *log.Tx) error {
			check(t, tx.Append(other, records[0]))
			return tx.Append(source, records...)
		}))
		aborts = append(aborts, isAborted(round))
	}

	var stream []byte
	for _, b := range batchesOf(t, store, name+".source", 0) {
		if b.IsControl() {
			if aborts[0] {
				offset := b.BaseOffset()
				b = batch.Encoding{LeaderEpoch: b.LeaderEpoch()}.AppendMarker(nil, b.MaxTimestamp(), b.Producer(), batch.Abort)
				b.SetBaseOffset(offset)
			}
			aborts = aborts[1:]
		}
		stream = append(stream, b...)
	}
	must(must(store.CreateTopic(name, cfg)).Partitions()[0].AppendBatches(bytes.NewReader(stream)))
	if !slices.Equal(stored(t, store, name), committed) {
		t.Fatal("the library reads other records")
	}
	return committed
}
