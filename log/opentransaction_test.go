package log_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// besideAnOpenTransaction runs a test on a partition whose stable end stays two segments
// behind. Its records have the keys k, k, then k in the transaction, and k, later, k.
func besideAnOpenTransaction(t *testing.T, test func(t *testing.T, dir string, s *log.Store, p *log.Partition)) {
	plain := func(offset int64, key string) []byte { return producerBatch(offset, 0, -1, keyedValue(key, "v")) }
	files := tree{
		logFile(0): slices.Concat(plain(0, "k"), plain(1, "k"), producerBatch(2, 0x10, 7, keyedValue("k", "undecided"))),
		logFile(3): slices.Concat(plain(3, "k"), plain(4, "later")),
		logFile(5): plain(5, "k"),
	}
	for _, indexed := range []bool{false, true} {
		t.Run(fmt.Sprint("KeyIndex=", indexed), func(t *testing.T) {
			t.Parallel()
			dir := files.write(t)
			s, p := create(t, dir, log.Config{KeyIndex: indexed})
			test(t, dir, s, p)
		})
	}
}

func TestEveryReadEndsAtATransactionThatIsOpenAcrossARoll(t *testing.T) {
	t.Parallel()
	besideAnOpenTransaction(t, func(t *testing.T, dir string, _ *log.Store, writable *log.Partition) {
		_, readOnly := reopen(t, dir, log.Options{ReadOnly: true})
		for _, p := range []*log.Partition{writable, readOnly} {
			wantOffsets(t, []log.Record{must(p.Latest([]byte("k")))}, 1)
			wantErr(t, errOf(p.Latest([]byte("later"))), log.ErrNotFound)
			wantErr(t, errOf(p.Latest([]byte("absent"))), log.ErrNotFound)
			wantOffsets(t, must(drain(p.History([]byte("k")))), 1, 0)
			wantOffsets(t, must(drain(p.RecordsByKey([]byte("k"), log.Oldest))), 0, 1)
			wantOffsets(t, must(drain(p.RecordsByKey([]byte("later"), log.Oldest))))
			wantOffsets(t, must(drain(p.Records(log.Oldest))), 0, 1)
			wantOffsets(t, must(drain(p.Backward(log.Newest, log.ReadOptions{}))), 1, 0)
			wantErr(t, errOf(p.Get(4)), log.ErrOutOfRange)
			wantErr(t, errOf(p.OffsetAt(time.UnixMilli(2000))), log.ErrNotFound)
			if next := must(p.CopyTo(io.Discard, 0, math.MaxInt64)); next != 2 {
				t.Fatalf("CopyTo ends at %d", next)
			}
		}
	})
}

func TestUpkeepEndsAtATransactionThatIsOpenAcrossARoll(t *testing.T) {
	t.Parallel()
	besideAnOpenTransaction(t, func(t *testing.T, _ string, s *log.Store, p *log.Partition) {
		g := must(s.Group("g"))
		check(t, g.Reset(p, log.Oldest))
		if lag := must(g.Lag())[0]; lag.Records != 2 {
			t.Fatalf("the lag is %+v", lag)
		}

		copied := filepath.Join(t.TempDir(), "backup")
		check(t, errOf(s.Backup(t.Context(), copied, log.BackupOptions{})))
		_, restored := reopen(t, copied, log.Options{})
		wantOffsets(t, must(drain(restored.History([]byte("k")))), 1, 0)

		must(s.EnsureTopic("t", log.Config{Compact: true, KeyIndex: must(s.Topic("t")).Config().KeyIndex}))
		check(t, p.Compact(t.Context()))
		wantOffsets(t, []log.Record{must(p.Latest([]byte("k")))}, 1)

		check(t, errOf(p.Erase(t.Context(), []byte("later"))))
		check(t, p.AbortTransaction(7))
		wantErr(t, errOf(p.Latest([]byte("later"))), log.ErrNotFound)
		wantOffsets(t, []log.Record{must(p.Latest([]byte("k")))}, 5)
	})
}

func TestCompactionRestsWhileATransactionIsOpenAcrossARoll(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		plain := func(offset int64) []byte { return producerBatch(offset, 0, -1, keyedValue("k", "v")) }
		source := slices.Concat(plain(0), plain(1), producerBatch(2, 0x10, 7, keyedValue("k", "undecided")))
		for offset := int64(3); offset < 50; offset++ {
			source = append(source, plain(offset)...)
		}
		var reads atomic.Int64
		spyOn(t, dir, func(c fileCall) error {
			if c.bytes > 0 && strings.HasSuffix(filepath.ToSlash(c.path), logFile(0)) {
				reads.Add(1)
			}
			return nil
		})
		_, p := create(t, dir, log.Config{Compact: true, SegmentBytes: 1024})
		must(p.AppendBatches(bytes.NewReader(source)))
		time.Sleep(time.Minute)
		wantOffsets(t, recordsOf(p), 1)

		reads.Store(0)
		for range 3 {
			appendAll(t, p, keyedValue("k", "v"))
			time.Sleep(time.Minute)
		}
		if n := reads.Load(); n > 0 {
			t.Fatalf("what is compacted was read %d times more", n)
		}

		check(t, p.AbortTransaction(7))
		time.Sleep(time.Minute)
		wantErr(t, errOf(p.Get(1)), log.ErrNotFound)
	})
}

func TestAFullStoreNamesTheOpenTransactionThatKeepsItFull(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		opts log.Options
		cfg  log.Config
	}{
		"RetainAge":  {cfg: log.Config{RetainAge: time.Minute}},
		"Compact":    {cfg: log.Config{Compact: true}},
		"DropOldest": {opts: log.Options{WhenFull: log.DropOldest}},
	} {
		t.Run(name, func(t *testing.T) {
			upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
				c.opts.MaxBytes = capBytes
				s, p := upkeepCreate(t, dir, c.opts, c.cfg)
				record := keyedValue("k", strings.Repeat("v", 1000))
				must(p.AppendBatches(bytes.NewReader(producerBatch(0, 0x10, 7, record))))
				var refused error
				for range capBytes / 1000 {
					_, refused = p.Append(record)
				}
				time.Sleep(time.Hour)

				wantErr(t, refused, log.ErrFull)
				for _, said := range []string{refused.Error(), s.Stats().Partitions[0].UpkeepError} {
					if !strings.Contains(said, "producer 7 has a transaction open in t-0") {
						t.Fatalf("the store says %q", said)
					}
				}

				check(t, p.AbortTransaction(7))
				time.Sleep(time.Hour)
				appendAll(t, p, record)
				if said := s.Stats().Partitions[0].UpkeepError; said != "" {
					t.Fatalf("the store still says %q", said)
				}
			})
		})
	}
}

func TestAFullStoreBlamesATransactionInACompactedTopicOnlyIfItIsInTheWay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		compactionRate int64
		retainAge      time.Duration
		keys, after    int64 // how many keys there are, and how many records follow the transaction
		blamed, drains bool
	}{
		"compaction frees what is before it": {compactionRate: 10_000, keys: 1, after: 20, drains: true},
		"age frees what is before it":        {retainAge: 30 * time.Minute, keys: 1000, after: 20, drains: true},
		"it is in the active segment":        {keys: 1000},
		"all before it is compacted":         {keys: 1000, after: 20, blamed: true},
	} {
		t.Run(name, func(t *testing.T) {
			upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
				s, p := upkeepCreate(t, dir, log.Options{MaxBytes: capBytes, CompactionRate: c.compactionRate}, log.Config{})
				const openAt = 100
				for offset := range openAt + 1 + c.after {
					record := keyedValue(fmt.Sprint(offset%c.keys), strings.Repeat("v", 1000))
					source := producerBatch(offset, 0, -1, record)
					if offset == openAt {
						source = producerBatch(offset, 0x10, 7, record)
					}
					must(p.AppendBatches(bytes.NewReader(source)))
				}
				must(s.EnsureTopic("t", log.Config{Compact: true, RetainAge: c.retainAge})) // only now, so that one slow pass has it all
				other := must(s.EnsureTopic("other", log.Config{})).Partitions()[0]
				fill := func() (err error) {
					for err == nil {
						_, err = other.Append(upkeepRecord(0))
					}
					wantErr(t, err, log.ErrFull)
					return err
				}
				_ = fill()
				upkeepPass(time.Second) // for the compaction that a refusal makes due

				refused, said := fill().Error(), s.Stats().Partitions[0].UpkeepError
				if strings.Contains(refused, "producer 7") != c.blamed || strings.Contains(said, "producer 7") != c.blamed ||
					(said == "") != c.drains {
					t.Errorf("the refusal is %q, and UpkeepError %q", refused, said)
				}
				upkeepPass(time.Hour)
				if _, err := other.Append(upkeepRecord(0)); (err == nil) != c.drains {
					t.Errorf("an hour later, an append returns %v", err)
				}
			})
		})
	}
}
