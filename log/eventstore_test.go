package log_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// eventStore is a partition that is repacked and erased, beside the records that it should have.
type eventStore struct {
	t       *testing.T
	rng     *rand.Rand
	dir     string
	cfg     log.Config
	store   *log.Store
	p       *log.Partition
	want    []log.Record
	present []string
	gone    []string
	sent    int64 // by AppendOnce
}

func (e *eventStore) streamOf(person string) []log.Record {
	return slices.DeleteFunc(slices.Clone(e.want), func(r log.Record) bool { return string(r.Key) != person })
}

func (e *eventStore) versionOf(person string) int64 {
	if stream := e.streamOf(person); len(stream) > 0 {
		return stream[len(stream)-1].Offset
	}
	return log.NoRecord
}

// write appends one person's event, in any of the ways that there are.
func (e *eventStore) write(person string) {
	rec := eventOf(person)
	switch way := e.rng.IntN(4); {
	case way == 0:
		rec.Offset = must(e.p.AppendOnce(7, e.sent, rec))
		e.sent++
	case way == 1 && e.cfg.KeyIndex:
		rec.Offset = must(e.p.AppendIfLatest(rec.Key, e.versionOf(person), rec))
	case way == 1:
		rec.Offset = must(e.p.Append(rec))
	default:
		var kept *log.Tx
		check(e.t, e.store.Update(func(tx *log.Tx) error {
			kept = tx
			return tx.Append(e.p, rec)
		}))
		rec.Offset = kept.Positions()[0].Offset
	}
	e.want = append(e.want, rec)
}

// eraseOne erases somebody, whose place a new person takes.
func (e *eventStore) eraseOne() {
	i := e.rng.IntN(len(e.present))
	person := e.present[i]
	erase(e.t, e.p, len(e.streamOf(person)), person)
	wantNoTrace(e.t, e.dir, person)
	e.want, e.gone = withoutPeople(e.want, person), append(e.gone, person)
	e.present[i] = fmt.Sprint("newcomer-", len(e.gone), "-of-many")
}

// wantIn checks every way of reading in the store, or in a copy or a reader of it.
func (e *eventStore) wantIn(p *log.Partition) {
	e.t.Helper()
	wantLog(e.t, p, e.want)
	for _, person := range slices.Concat(e.present, e.gone) {
		stream := e.streamOf(person)
		wantRecords(e.t, must(drain(p.RecordsByKey([]byte(person), log.Oldest))), stream)
		if len(stream) > 0 {
			half := len(stream) / 2
			wantRecords(e.t, must(drain(p.RecordsByKey([]byte(person), stream[half].Offset+1))), stream[half+1:])
		}
		if latest, _ := p.Latest([]byte(person)); latest.Offset != e.versionOf(person) {
			e.t.Fatalf("the latest of %s is at %d, want %d", person, latest.Offset, e.versionOf(person))
		}
	}
	rest := e.want
	for offset, end := p.Bounds(); offset < end; offset++ {
		r := p.NewReader(offset, log.ReadOptions{})
		if r.CaughtUp() != (len(rest) == 0) {
			e.t.Fatalf("at %d, with %d records to come, CaughtUp is %v", offset, len(rest), r.CaughtUp())
		}
		if len(rest) == 0 && r.Offset() != end {
			e.t.Fatalf("a reader from %d stays at %d, short of the end at %d", offset, r.Offset(), end)
		}
		if len(rest) > 0 && rest[0].Offset == offset {
			wantRecords(e.t, []log.Record{must(p.Get(offset))}, rest[:1])
			rest = rest[1:]
		} else {
			wantErr(e.t, errOf(p.Get(offset)), log.ErrNotFound)
		}
	}
}

// wantLag checks that a group's lag counts records, and no unused offsets.
func (e *eventStore) wantLag(s *log.Store, from int64) {
	e.t.Helper()
	behind := slices.DeleteFunc(slices.Clone(e.want), func(r log.Record) bool { return r.Offset < from })
	if lag := must(must(s.Group("g")).Lag())[0]; lag.Records != int64(len(behind)) || lag.Missed != 0 {
		e.t.Fatalf("the lag is %+v, want %d records", lag, len(behind))
	}
}

func TestAnEventStoreThatIsRepackedAndErased(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		t.Run(fmt.Sprint(indexed), func(t *testing.T) {
			inBubble(t, func(t *testing.T, dir string) {
				e := &eventStore{t: t, rng: seeded.Rand(t), dir: dir, present: slices.Clone(people)}
				e.cfg = log.Config{KeyIndex: indexed, Repack: log.Zstd, SegmentBytes: 3000, SegmentAge: time.Minute}
				e.store, e.p = create(t, dir, e.cfg)
				check(t, must(e.store.Group("g")).Reset(e.p, log.Oldest))
				readOnly, reading := reopen(t, dir, log.Options{ReadOnly: true})
				_, mirror := create(t, t.TempDir(), log.Config{KeyIndex: indexed, Repack: log.LZ4, SegmentBytes: 5000, Sync: log.SyncManual})
				copyDir := t.TempDir()
				for range 5 {
					for range 30 {
						e.write(e.present[e.rng.IntN(len(e.present))])
					}
					// The mirror's connection breaks, often inside a transaction.
					batches := splitBatches(sent(t, e.p, must(mirror.Append())))
					for _, b := range batches[:e.rng.IntN(len(batches))] {
						must(mirror.AppendBatches(bytes.NewReader(b)))
					}
					if e.rng.IntN(3) > 0 {
						time.Sleep(2 * time.Minute) // or else the erasure runs beside the repacking
					}
					backUp(t, e.store, copyDir)
					from := e.want[e.rng.IntN(len(e.want))].Offset + 1
					check(t, must(e.store.Group("g")).Reset(e.p, from))
					e.wantLag(e.store, from)
					e.eraseOne()
					if e.rng.IntN(2) == 0 {
						check(t, e.store.Close())
						e.store, e.p = create(t, dir, e.cfg)
					}
					time.Sleep(2 * time.Minute)
					backUp(t, e.store, copyDir)
					last := e.gone[len(e.gone)-1]
					wantNoTrace(t, copyDir, last)
					check(t, errors.Join(resume(t, e.p, mirror), errOf(mirror.Erase(t.Context(), []byte(last)))))
					for _, p := range []*log.Partition{e.p, reading, mirror} {
						e.wantIn(p)
					}
					e.wantLag(e.store, from)
					e.wantLag(readOnly, from)
				}
				_, restored := reopen(t, copyDir, log.Options{})
				e.wantIn(restored)
				compactWantSound(t, dir)
			})
		})
	}
}

func TestAMirrorInsideATransactionGoesOnWhenThatIsRepackedAndErased(t *testing.T) {
	for _, gone := range [][]string{people[:1], people[1:2], people[:2]} {
		t.Run(fmt.Sprint(gone), func(t *testing.T) {
			inBubble(t, func(t *testing.T, dir string) {
				s, source := create(t, dir, manual)
				for n := range 4 {
					check(t, s.Update(func(tx *log.Tx) error {
						return errors.Join(tx.Append(source, eventOf(people[n%2])), tx.Append(source, eventOf(people[0])))
					}))
				}
				stream := sent(t, source, 0)
				repackAll(t, s, manual)
				for _, person := range gone {
					must(source.Erase(t.Context(), []byte(person)))
				}
				appendAll(t, source, eventOf(people[2]))
				held := 0
				for _, b := range splitBatches(stream) {
					held += len(b)
					for _, compact := range []bool{false, true} {
						mirrorDir := t.TempDir()
						store, mirror := create(t, mirrorDir, log.Config{Sync: log.SyncManual, Compact: compact})
						must(mirror.AppendBatches(bytes.NewReader(stream[:held])))
						check(t, resume(t, source, mirror))
						must(mirror.AppendBatches(bytes.NewReader(sent(t, source, 0))))
						wantRecords(t, withoutPeople(recordsOf(mirror), gone...), recordsOf(source))
						check(t, store.Close())
						compactWantSound(t, mirrorDir)
					}
				}
			})
		})
	}
}

func TestRetainUntilConsumedAcrossARepack(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		cfg := log.Config{Sync: log.SyncManual, RetainUntilConsumed: true}
		s, p := create(t, dir, cfg)
		group := must(s.Group("g"))
		claim := must(group.Claim(p))[0]
		for n := range 20 {
			commitEvents(t, s, p, event(n))
		}
		want := recordsOf(p)
		repackAll(t, s, cfg)
		for _, finished := range []int{7, 20} {
			check(t, claim.Commit(log.Progress{Offset: want[finished-1].Offset + 1}))
			time.Sleep(time.Minute)
			wantLog(t, p, want[finished:])
			if lag := must(group.Lag())[0]; lag.Records != int64(20-finished) || lag.Missed != 0 {
				t.Fatalf("after %d of 20 records, the lag is %+v", finished, lag)
			}
		}
	})
}
