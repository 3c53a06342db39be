package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/logtest"
)

// postOffice is a store with the topics "in" and "dead".
type postOffice struct {
	*testing.T
	disk     *logtest.Disk
	store    *log.Store
	in, dead *log.Topic
}

func inPostOffice(t *testing.T, test func(*postOffice)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		o := &postOffice{T: t, disk: logtest.NewDisk()}
		defer o.disk.Close()
		o.open(0)
		test(o)
	})
}

func (o *postOffice) open(maxBytes int64) {
	o.store = must(o.disk.Open(log.Options{Logger: slog.New(slog.DiscardHandler), MaxUpdateBytes: 100, MaxBytes: maxBytes}))
	o.in = must(o.store.EnsureTopic("in", log.Config{Partitions: 2, RetainUntilConsumed: maxBytes > 0}))
	o.dead = must(o.store.EnsureTopic("dead", log.Config{Sync: log.SyncAlways}))
}

func headers(pairs ...string) (all []log.Header) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		all = append(all, log.Header{Key: pairs[0], Value: []byte(pairs[1])})
	}
	return all
}

// post adds letters from in-1, whose keys count up from 0.
func (o *postOffice) post(n, bytes int) {
	letters := make([]log.Record, n)
	for i := range letters {
		letters[i] = log.Record{Key: []byte(strconv.Itoa(i)), Value: make([]byte, bytes), Headers: headers("furrow.topic", "in", "furrow.partition", "1")}
	}
	must(o.dead.Append(letters...))
}

func (o *postOffice) wantMoved(want int, opts consumer.RedriveOptions) {
	o.Helper()
	equal(o, "moved", must(consumer.Redrive(o.Context(), o.dead, opts)), want)
}

func (o *postOffice) wantEachOnce(n int) {
	o.Helper()
	keys, total := map[string]bool{}, 0
	for rec, err := range o.in.Partitions()[1].Records(log.Oldest) {
		equal(o, "reading", err, nil)
		keys[string(rec.Key)] = true
		total++
	}
	equal(o, "keys and records", []int{len(keys), total}, []int{n, n})
}

// handleAll has a group handle a topic's records, or else make dead letters of them.
func (o *postOffice) handleAll(group, topic string, dead *log.Topic, result error) {
	member := must(consumer.Join(o.store, group, topic))
	defer member.Close()
	ctx, cancel := context.WithTimeout(o.Context(), time.Minute)
	defer cancel()
	equal(o, "Run", consumer.Run(ctx, member, consumer.Options{DeadLetter: dead}, func(context.Context, consumer.Message) error { return result }), nil)
}

func lastOf(p *log.Partition) string {
	for rec, err := range p.Backward(log.Newest, log.ReadOptions{}) {
		return fmt.Sprintf("%d %s %s %s %v", rec.Time.UnixMilli(), rec.Key, rec.Value, rec.Headers, err)
	}
	return ""
}

func TestALetterGoesBackAndDiesAgainWithOneSetOfHeaders(t *testing.T) {
	inPostOffice(t, func(o *postOffice) {
		p := o.in.Partitions()[1]
		must(p.Append(log.Record{Time: time.UnixMilli(5), Key: []byte("k"), Value: []byte("v"), Headers: headers("own", "h")}))
		began := time.Now()
		o.handleAll("g", "in", o.dead, errBoom)
		o.wantMoved(1, consumer.RedriveOptions{Choose: func(l consumer.Letter) bool {
			return l.Group == "g" && l.Topic == "in" && l.Error == "boom" && l.Failed.Equal(began)
		}})
		equal(o, "the record", lastOf(p), "5 k v [{own h} {furrow.redriven g}] <nil>")
		o.handleAll("g", "in", o.dead, errBoom)
		equal(o, "the second letter", lastOf(o.dead.Partitions()[0]), "5 k v [{own h} {furrow.topic in} {furrow.partition 1} {furrow.offset 1} "+
			"{furrow.attempts 1} {furrow.error boom} {furrow.failed 2000-01-01T00:01:00Z} {furrow.group g}] <nil>")

		deader := must(o.store.EnsureTopic("deader", log.Config{}))
		o.handleAll("h", "dead", deader, errBoom)
		equal(o, "the letter's letter", lastOf(deader.Partitions()[0]), "5 k v [{own h} {furrow.topic dead} {furrow.partition 0} {furrow.offset 2} "+
			"{furrow.attempts 1} {furrow.error boom} {furrow.failed 2000-01-01T00:02:00Z} {furrow.group h}] <nil>")
	})
}

func TestRedriveMovesEachLetterOnce(t *testing.T) {
	inPostOffice(t, func(o *postOffice) {
		o.post(3000, 10)
		o.wantMoved(3000, consumer.RedriveOptions{DryRun: true})
		o.wantMoved(1000, consumer.RedriveOptions{Choose: func(l consumer.Letter) bool { return l.Offset%3 == 1 }})
		_, err := consumer.Redrive(o.Context(), o.dead, consumer.RedriveOptions{Choose: func(l consumer.Letter) bool {
			if l.Offset == 900 {
				o.disk.PowerCut()
			}
			return true
		}})
		equal(o, "closed by the power cut", errors.Is(err, log.ErrClosed), true)
		o.open(0)
		left := must(consumer.Redrive(o.Context(), o.dead, consumer.RedriveOptions{DryRun: true}))
		equal(o, "some were moved, and not all", 0 < left && left < 2000, true)

		var moved atomic.Int64
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() {
				slowly := func(consumer.Letter) bool { time.Sleep(time.Millisecond); return true }
				moved.Add(int64(must(consumer.Redrive(o.Context(), o.dead, consumer.RedriveOptions{Choose: slowly}))))
			})
		}
		calls.Wait()
		equal(o, "moved side by side", moved.Load(), int64(left))
		o.wantMoved(0, consumer.RedriveOptions{})
		o.wantEachOnce(3000)
	})
}

func TestRedriveLeavesLaterLettersAndPassesRemovedOnes(t *testing.T) {
	inPostOffice(t, func(o *postOffice) {
		o.post(5, 1)
		o.wantMoved(0, consumer.RedriveOptions{Choose: func(consumer.Letter) bool { return false }})
		equal(o, "removing", o.dead.Partitions()[0].TruncateBefore(2), nil)
		o.wantMoved(3, consumer.RedriveOptions{Choose: func(consumer.Letter) bool { o.post(1, 1); return true }})
		o.wantMoved(3, consumer.RedriveOptions{})
	})
}

func TestRedriveNamesTheLettersThatItCannotMove(t *testing.T) {
	inPostOffice(t, func(o *postOffice) {
		must(o.dead.Append(
			log.Record{Key: []byte("orphan"), Time: time.UnixMilli(5), Headers: headers("furrow.topic", "gone", "furrow.partition", "9")},
			log.Record{Headers: headers("furrow.omitted", "value", "furrow.topic", "in")},
			log.Record{Value: []byte("no letter")},
			log.Record{Key: []byte("piled"), Time: time.UnixMilli(5), Headers: headers(
				"own", "h", "furrow.topic", "first", "furrow.partition", "0", "furrow.error", "e", "furrow.topic", "in", "furrow.partition", "1")},
		))
		moved, err := consumer.Redrive(o.Context(), o.dead, consumer.RedriveOptions{})
		equal(o, "moved", moved, 1)
		equal(o, "the error", fmt.Sprint(err),
			`redrive from "dead": 3 of the chosen letters cannot be moved; the first is offset 0 of dead-0: topic "gone": `+log.ErrNotFound.Error())
		equal(o, "the record", lastOf(o.in.Partitions()[1]), "5 piled  [{own h}] <nil>")

		why := map[int64]error{}
		o.wantMoved(1, consumer.RedriveOptions{To: o.in, OnSkip: func(l consumer.Letter, err error) { why[l.Offset] = err }})
		equal(o, "the orphan", lastOf(o.in.PartitionFor([]byte("orphan"))), "5 orphan  [] <nil>")
		equal(o, "the reasons", len(why) == 2 && errors.Is(why[1], log.ErrTooLarge) && errors.Is(why[2], log.ErrInvalid), true)
		_, err = consumer.Redrive(o.Context(), o.dead, consumer.RedriveOptions{To: o.dead})
		equal(o, "to itself", errors.Is(err, log.ErrInvalid), true)
	})
}

func TestRedriveGoesOnOnceAFullDiskHasRoom(t *testing.T) {
	inPostOffice(t, func(o *postOffice) {
		o.post(1000, 1000)
		undo := o.disk.Fill()
		moved, err := consumer.Redrive(o.Context(), o.dead, consumer.RedriveOptions{})
		equal(o, "full", errors.Is(err, log.ErrFull), true)
		undo()
		o.wantMoved(1000-moved, consumer.RedriveOptions{})
		o.wantEachOnce(1000)
	})
}

func TestRedriveLeavesACappedQueueAbleToDrain(t *testing.T) {
	inPostOffice(t, func(o *postOffice) {
		equal(o, "closing", o.store.Close(), nil)
		o.open(2 << 20)
		for range 10 {
			o.post(130, 1000)
		}
		total, rounds := 0, 0
		for err := log.ErrFull; errors.Is(err, log.ErrFull) && rounds < 20; rounds++ {
			var moved int
			moved, err = consumer.Redrive(o.Context(), o.dead, consumer.RedriveOptions{})
			total += moved
			o.handleAll("g", "in", nil, nil)
		}
		equal(o, "moved, in several rounds", []any{total, rounds > 1}, []any{1300, true})
	})
}

func TestADiscardedRecordThatFailsMakesNoLetter(t *testing.T) {
	inPostOffice(t, func(o *postOffice) {
		p := o.in.Partitions()[0]
		must(p.Append(log.Record{}))
		member := must(consumer.Join(o.store, "g", "in"))
		defer member.Close()
		ctx, cancel := context.WithTimeout(o.Context(), time.Minute)
		defer cancel()
		opts := consumer.Options{DeadLetter: o.dead, Retry: consumer.Retry{Attempts: 2, Delay: 10 * time.Second}}
		err := consumer.Run(ctx, member, opts, func(_ context.Context, m consumer.Message) error {
			if m.Attempt == 2 {
				equal(o, "Discard", must(o.store.Group("g")).Discard(p, 0), nil)
			}
			return errBoom
		})
		equal(o, "Run", err, nil)
		equal(o, "the letters", lastOf(o.dead.Partitions()[0]), "")
	})
}
