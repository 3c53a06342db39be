package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// inBubble runs a parallel test in which time passes only when all goroutines wait.
func inBubble(t *testing.T, test func(t *testing.T, dir string)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, t.TempDir()) })
}

// event is like an event store's. The same n gives the same event.
func event(n int) log.Record {
	rng := rand.New(rand.NewPCG(1, uint64(n)))
	return log.Record{
		Key: fmt.Appendf(nil, "account-%d", rng.IntN(100)), Time: time.UnixMilli(1_700_000_000_000 + int64(n)*3),
		Value: fmt.Appendf(nil, `{"type":%q,"version":%d,"amount":%d,"currency":"EUR","channel":%q,"metadata":{"source":"payments-api","schema":"v2"}}`,
			[]string{"MoneyDeposited", "MoneyWithdrawn"}[rng.IntN(2)], n, rng.IntN(10_000), []string{"web", "mobile", "branch"}[rng.IntN(3)]),
	}
}

func appendSingly(t *testing.T, p *log.Partition, count int) (all []log.Record) {
	t.Helper()
	for n := range count {
		all = append(all, appendAll(t, p, event(n))...)
	}
	return all
}

func commitEvents(t *testing.T, s *log.Store, p *log.Partition, recs ...log.Record) {
	t.Helper()
	check(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, recs...) }))
}

// repackAll turns Repack on, and waits until all that has been appended is repacked.
func repackAll(t *testing.T, s *log.Store, cfg log.Config) {
	t.Helper()
	cfg.Repack, cfg.SegmentAge = log.Zstd, time.Minute
	check(t, errOf(s.EnsureTopic("t", cfg)))
	time.Sleep(2 * time.Minute)
}

func logBytes(t *testing.T, dir string) (size int64) {
	t.Helper()
	for _, path := range partitionFiles(t, dir, ".log") {
		size += must(os.Stat(path)).Size()
	}
	return size
}

func splitBatches(stream []byte) (all []batch.Batch) {
	for rest := batch.Batch(stream); len(rest) > 0; rest = rest[rest.Size():] {
		all = append(all, rest[:rest.Size()])
	}
	return all
}

func recordsOf(p *log.Partition) []log.Record { return must(drain(p.Records(log.Oldest))) }

var manual = log.Config{Sync: log.SyncManual}

func TestRepackShrinksSingleEvents(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(s *log.Store, p *log.Partition, n int) error{
		"Append": func(_ *log.Store, p *log.Partition, n int) error { return errOf(p.Append(event(n))) },
		"AppendOnce": func(_ *log.Store, p *log.Partition, n int) error {
			return errOf(p.AppendOnce(int64(n%2), int64(n/2), event(n)))
		},
		"Update": func(s *log.Store, p *log.Partition, n int) error {
			return s.Update(func(tx *log.Tx) error { return tx.Append(p, event(n)) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, dir string) {
				s, p := create(t, dir, manual)
				for n := range 600 {
					check(t, write(s, p, n))
				}
				want, before := recordsOf(p), int64(len(sent(t, p, 0)))
				repackAll(t, s, manual)
				if after := logBytes(t, dir); after*6 > before {
					t.Errorf("%d bytes became %d", before, after)
				}
				wantLog(t, p, want)
				wantLookups(t, p, want)
				compactWantSound(t, dir)
			})
		})
	}
}

func TestRepackKeepsEveryFieldInEveryCodec(t *testing.T) {
	t.Parallel()
	for _, codec := range []log.Codec{log.Gzip, log.Snappy, log.LZ4, log.Zstd} {
		t.Run(codec.String(), func(t *testing.T) {
			inBubble(t, func(t *testing.T, dir string) {
				rng, cfg := rand.New(rand.NewPCG(2, uint64(codec))), log.Config{Sync: log.SyncManual, SegmentBytes: 60_000, KeyIndex: true}
				var want []log.Record
				for _, cfg.Compression = range []log.Codec{log.Uncompressed, log.Snappy} { // and two epochs
					s, p := create(t, dir, cfg)
					want = slices.Concat(want, fill(t, p, rng, 60), appendSingly(t, p, 100))
					check(t, s.Close())
				}
				s, p := create(t, dir, cfg)
				old, history := splitBatches(sent(t, p, 0)), must(drain(p.History(event(7).Key)))
				cfg.Repack, cfg.SegmentAge = codec, time.Minute
				check(t, errOf(s.EnsureTopic("t", cfg)))
				time.Sleep(2 * time.Minute)

				packs := splitBatches(sent(t, p, 0))
				if len(packs) > len(old)/5 {
					t.Errorf("%d batches became %d", len(old), len(packs))
				}
				for _, b := range old {
					pack := packs[slices.IndexFunc(packs, func(pack batch.Batch) bool { return pack.NextOffset() > b.BaseOffset() })]
					if pack.LeaderEpoch() != b.LeaderEpoch() || pack.MaxTimestamp() < b.MaxTimestamp() {
						t.Fatalf("offset %d has another epoch, or is later than its batch says", b.BaseOffset())
					}
				}
				wantLog(t, p, want)
				wantLookups(t, p, want)
				wantRecords(t, must(drain(p.History(event(7).Key))), history)
				check(t, s.Close())
				wantRecords(t, recordsInFiles(t, dir), want)
			})
		})
	}
}

func TestRepackLeavesRepeatsRecognisable(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		const producers, each = 3, 100
		s, p := create(t, dir, manual)
		for n := range producers * each {
			check(t, errOf(p.AppendOnce(int64(n%producers), int64(n/producers), event(n))))
		}
		repackAll(t, s, manual)
		check(t, s.Close())
		for _, lost := range []bool{false, true} {
			if lost {
				check(t, os.Remove(filepath.Join(dir, "t-0", "furrow.producers")))
			}
			s, p = reopen(t, dir, log.Options{})
			for n := producers * (each - 5); n < producers*each; n++ {
				if first, err := p.AppendOnce(int64(n%producers), int64(n/producers), event(n)); err != nil || first != int64(n) {
					t.Fatalf("file lost: %v; the repeat of %d gives %d, %v", lost, n, first, err)
				}
			}
			if due, ok := errors.AsType[*log.SequenceError](errOf(p.AppendOnce(0, 0, event(0)))); !ok || due.Next != each {
				t.Fatalf("file lost: %v; an old sequence gives %v", lost, due)
			}
			check(t, s.Close())
		}
	})
}

// mixedStream has rounds of transactions, of which some abort, between plain appends.
func mixedStream(rounds int) (batches [][]byte) {
	offset, id := int64(0), int64(1)<<62
	add := func(b batch.Batch) {
		b.SetBaseOffset(offset)
		batches, offset = append(batches, b), b.NextOffset()
	}
	for round := range rounds {
		add(must(batch.Encoding{}.Append(nil, 0, 0, event(int(offset)))))
		width := int64(1 + round%3)
		for i := range width {
			b := batch.Batch(must(batch.Encoding{}.Append(nil, 0, 0, event(int(offset)), event(int(offset)+1))))
			b.SetProducer(batch.Producer{ID: id + i, Transactional: true})
			add(b)
		}
		for i := range width {
			marker := batch.Commit
			if round%5 == 4 && i == width-1 {
				marker = batch.Abort
			}
			add(batch.Encoding{}.AppendMarker(nil, 1, batch.Producer{ID: id + i}, marker))
		}
		id += width
	}
	return batches
}

func partitionWith(t *testing.T, dir string, batches [][]byte) (*log.Store, *log.Partition) {
	t.Helper()
	s, p := create(t, dir, manual)
	check(t, errOf(p.AppendBatches(bytes.NewReader(slices.Concat(batches...)))))
	return s, p
}

func TestRepackKeepsOutcomes(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		batches := mixedStream(40)
		s, p := partitionWith(t, dir, batches[:len(batches)-1]) // the last stays open
		committed, all := recordsOf(p), recordsInStream(t, sent(t, p, 0))
		repackAll(t, s, manual)
		wantLog(t, p, committed)
		check(t, errOf(p.AppendBatches(bytes.NewReader(batches[len(batches)-1]))))
		_, twin := partitionWith(t, t.TempDir(), batches)
		wantLog(t, p, recordsOf(twin))
		wantRecords(t, recordsInStream(t, sent(t, p, 0))[:len(all)], all)
		check(t, s.Close())
		_, p = reopen(t, dir, log.Options{ReadOnly: true})
		wantLog(t, p, recordsOf(twin))
		if aborts := must(os.ReadFile(partitionFiles(t, dir, ".txnindex")[0])); len(aborts) < 7*34 {
			t.Errorf("Kafka's list of aborts has %d bytes", len(aborts))
		}
	})
}

// recordsInStream returns the records of batches, the aborted ones included.
func recordsInStream(t *testing.T, stream []byte) (recs []log.Record) {
	t.Helper()
	for _, b := range splitBatches(stream) {
		var d batch.Decoder
		for check(t, d.Reset(b)); d.More() && !b.IsControl(); {
			recs = append(recs, log.Record{})
			check(t, d.Next(&recs[len(recs)-1]))
		}
	}
	return recs
}

func TestAMirrorGoesOnAcrossARepackFromAnywhere(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		batches := mixedStream(7)
		s, source := partitionWith(t, dir, batches)
		want := recordsOf(source)
		repackAll(t, s, manual)
		if packs := splitBatches(sent(t, source, 0)); len(packs) > len(batches)/3 {
			t.Fatalf("%d batches became %d", len(batches), len(packs))
		}
		for held := 1; held <= len(batches); held++ {
			store, mirror := partitionWith(t, t.TempDir(), batches[:held])
			check(t, resume(t, source, mirror))
			check(t, errOf(mirror.AppendBatches(bytes.NewReader(sent(t, source, 0)))))
			wantLog(t, mirror, want)
			check(t, store.Close())

			// The source is repacked between two calls of CopyTo on one connection.
			next := batch.Batch(batches[held-1]).NextOffset()
			stream := bytes.NewBuffer(slices.Concat(batches[:held]...))
			check(t, errOf(source.CopyTo(stream, next, math.MaxInt64)))
			store, mirror = partitionWith(t, t.TempDir(), [][]byte{stream.Bytes()})
			wantLog(t, mirror, want)
			check(t, store.Close())
		}
		// A mirror that has repacked is sent the old batches.
		check(t, errOf(source.AppendBatches(bytes.NewReader(slices.Concat(batches...)))))
	})
}

func TestAMirrorRefusesARepackedSourceThatHasDiverged(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		s, source := create(t, dir, manual)
		appendSingly(t, source, 20)
		repackAll(t, s, manual)
		_, mirror := create(t, t.TempDir(), manual)
		held := slices.Concat(appendSingly(t, mirror, 5), appendAll(t, mirror, event(99)))
		wantErr(t, resume(t, source, mirror), log.ErrConflict)
		wantLog(t, mirror, held)
	})
}

func TestReadersAndBackupsGoOnAcrossARepack(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg, copyDir := log.Config{Sync: log.SyncManual, SegmentBytes: 100_000}, t.TempDir()
		s, p := create(t, dir, cfg)
		appendSingly(t, p, 1000)
		_, follower := reopen(t, dir, log.Options{ReadOnly: true})
		check(t, errOf(s.Backup(t.Context(), copyDir, log.BackupOptions{})))
		for n := range 50 {
			commitEvents(t, s, p, event(n))
		}
		want := recordsOf(p)
		var readers sync.WaitGroup
		for _, p := range []*log.Partition{p, follower} {
			readers.Go(func() {
				var got []log.Record
				for r, err := range p.Records(log.Oldest) {
					if err != nil {
						t.Error(err)
						return
					}
					got = append(got, r)
					time.Sleep(time.Second / 2)
				}
				if len(got) != len(want) || !bytes.Equal(got[len(got)-1].Value, want[len(want)-1].Value) {
					t.Errorf("a reader got %d of %d records", len(got), len(want))
				}
			})
		}
		time.Sleep(time.Second)
		repackAll(t, s, cfg)
		readers.Wait()
		wantLog(t, follower, want)
		check(t, errOf(s.Backup(t.Context(), copyDir, log.BackupOptions{})))
		if copied, own := logBytes(t, copyDir), logBytes(t, dir); copied != own {
			t.Errorf("the backup has %d bytes of log, and the store %d", copied, own)
		}
		_, restored := reopen(t, copyDir, log.Options{})
		wantLog(t, restored, want)
	})
}

func TestRepackDoesEachSegmentOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 20_000, Repack: log.Zstd}
		s, p := create(t, dir, cfg)
		appendSingly(t, p, 500)
		time.Sleep(time.Minute)
		check(t, s.Close())
		logs := partitionFiles(t, dir, ".log")
		var reads atomic.Int64
		spyOn(t, dir, func(c fileCall) error {
			if c.op == "read" && slices.Contains(logs[:len(logs)-1], c.path) {
				reads.Add(1)
			}
			return nil
		})
		_, p = create(t, dir, cfg)
		appendSingly(t, p, 500)
		time.Sleep(time.Hour)
		if reads.Load() > 0 || logBytes(t, dir) > 50_000 {
			t.Errorf("%d reads of segments that were done; the log has %d bytes", reads.Load(), logBytes(t, dir))
		}
		if recordsOf(p); reads.Load() == 0 {
			t.Error("the spy sees no reads")
		}
	})
}

func TestRetentionGoesByTheArrivalBeforeARepack(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg := log.Config{Sync: log.SyncManual, RetainAge: 10 * time.Hour}
		s, p := create(t, dir, cfg)
		want := appendSingly(t, p, 100)
		time.Sleep(9 * time.Hour)
		repackAll(t, s, cfg)
		wantLog(t, p, want)
		check(t, s.Close())
		check(t, os.Remove(partitionFiles(t, dir, ".seal")[0])) // as a power cut may
		_, p = create(t, dir, cfg)
		time.Sleep(time.Hour)
		wantLog(t, p, nil)
	})
}

func TestRepackIsPacedAndGivesWay(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 500_000}
		s, p := create(t, dir, cfg)
		want := appendSingly(t, p, 5000)
		check(t, s.Close())
		cfg.Repack = log.Zstd
		before := logBytes(t, dir)
		for _, truncate := range []bool{false, true} {
			s, p = reopen(t, dir, log.Options{CompactionRate: 10_000})
			check(t, errOf(s.EnsureTopic("t", cfg)))
			time.Sleep(30 * time.Second)
			if size := logBytes(t, dir); size != before {
				t.Fatalf("after 300 kB of I/O, %d bytes have become %d", before, size)
			}
			began := time.Now()
			if truncate {
				check(t, p.TruncateAfter(3999))
			} else {
				check(t, s.Close())
			}
			if took := time.Since(began); took > time.Second {
				t.Fatalf("it gave way after %v", took)
			}
		}
		time.Sleep(5 * time.Minute)
		if size := logBytes(t, dir); size*6 > before {
			t.Fatalf("%d bytes have become %d", before, size)
		}
		// Inside a repacked batch, and the offsets that are used again are repacked again.
		check(t, p.TruncateAfter(10))
		want = append(want[:11], appendSingly(t, p, 1000)...)
		repackAll(t, s, cfg)
		if size := logBytes(t, dir); size > 40_000 {
			t.Fatalf("the log has %d bytes", size)
		}
		wantLog(t, p, want)
		compactWantSound(t, dir)
	})
}

func TestRepackMakesRoomInAFullStore(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		s := openStore(t, dir, log.Options{MaxBytes: 4 << 20})
		p := must(s.EnsureTopic("t", manual)).Partitions()[0]
		count := 0
		for errOf(p.Append(event(count))) == nil {
			count++
		}
		wantErr(t, errOf(p.Append(event(count))), log.ErrFull)
		repackAll(t, s, manual)
		appendSingly(t, p, count/2)
		if got := len(recordsOf(p)); got != count+count/2 {
			t.Fatalf("%d records, want %d", got, count+count/2)
		}
	})
}

func TestRepackBesideCompactionAndErasure(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 10_000, Compact: true, TombstoneAge: time.Hour, Repack: log.Zstd}
		s, p := create(t, dir, cfg)
		all := appendSingly(t, p, 1000)
		appendAll(t, p, log.Record{Key: event(1).Key})
		check(t, p.Compact(t.Context()))
		check(t, errOf(p.Erase(t.Context(), event(2).Key)))
		repackAll(t, s, cfg)
		time.Sleep(2 * time.Hour)
		wantLog(t, p, slices.DeleteFunc(compactModel(all), func(r log.Record) bool {
			return bytes.Equal(r.Key, event(1).Key) || bytes.Equal(r.Key, event(2).Key)
		}))
		compactWantSound(t, dir)
	})
}

func TestRepackPassesOverDamageAndHidesNone(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 20_000}
		s, p := create(t, dir, cfg)
		appendSingly(t, p, 500)
		check(t, s.Close())
		logs := partitionFiles(t, dir, ".log")
		damaged := must(os.ReadFile(logs[0]))
		damaged[10_000]++
		check(t, os.WriteFile(logs[0], damaged, 0o600))
		var logged messages
		s, _ = reopen(t, dir, log.Options{Logger: logged.logger()})
		repackAll(t, s, cfg)
		check(t, s.Close())
		if !bytes.Equal(must(os.ReadFile(logs[0])), damaged) || logBytes(t, dir) > 40_000 || !strings.Contains(logged.String(), "not repacked") {
			t.Fatalf("the log has %d bytes, and the messages are %q", logBytes(t, dir), logged.String())
		}

		// Repacking leaves no gaps, so a lost segment shows even without the seal before it.
		check(t, os.Remove(strings.TrimSuffix(logs[1], ".log")+".seal"))
		from := batch.Batch(must(os.ReadFile(logs[1]))).BaseOffset()
		check(t, os.Remove(logs[2]))
		_, p = reopen(t, dir, log.Options{})
		wantErr(t, errOf(drain(p.Records(from))), log.ErrCorrupt)
	})
}

func TestARepackThatRetentionOutrunsHoldsUpNoOtherTopic(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		s, p := openOutrun(t, dir, log.LZ4)
		defer outrunRewrites(t, p)()
		topic, err := s.EnsureTopic("table", log.Config{Compact: true, MaxCompactionLag: time.Minute})
		check(t, err)
		table := topic.Partitions()[0]
		appendAll(t, table, eventOf("ada"), eventOf("ada"))
		time.Sleep(time.Minute)
		if _, err := table.Get(0); !errors.Is(err, log.ErrNotFound) {
			t.Fatalf("the replaced value has outlasted MaxCompactionLag: %v", err)
		}
	})
}
