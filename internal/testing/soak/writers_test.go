package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/furrow/furrow/log"
)

// pace is the longest that a writer rests.
const pace = 30 * time.Millisecond

// newItem returns a small record with one of a few keys.
func (r *reporter) newItem(rng *rand.Rand, p part) item {
	it := item{ID: r.newID(), Part: p, Key: fmt.Sprint("key-", rng.IntN(24)), Size: rng.IntN(1200)}
	if oneIn(rng, 10) {
		it.Size = tombstone
	}
	if oneIn(rng, 10) {
		it.Role = pick(rng, flaky, poison)
	}
	return it
}

// newItems returns the records of one append. Some are too large for the journal, and
// some have the worker's secret. Its earlier writes must have ended.
func (w *worker) newItems(p part) []item {
	w.renewSecret()
	items := make([]item, pick(w.rng, 1, 1, 2, 5))
	for i := range items {
		items[i] = w.newItem(w.rng, p)
	}
	if oneIn(w.rng, 100) {
		items[0].Size = 40 << 10
	}
	if last := &items[len(items)-1]; p == w.secret.Part {
		// A dead letter would copy the key to where the erasure does not go.
		last.Key, last.Secret, last.Role = w.secret.Key, true, ordinary
	}
	return items
}

// renewSecret now and then hands the worker's secret over to be erased.
func (w *worker) renewSecret() {
	if w.secret.Key != "" {
		if !oneIn(w.rng, 30) {
			return
		}
		select {
		case w.secrets <- w.secret:
		default:
			return
		}
	}
	w.secret = secret{anyPart(w.rng), fmt.Sprintf("%016x", w.rng.Uint64())}
}

func consecutive(first int64, n int) (offsets []int64) {
	for i := range int64(n) {
		offsets = append(offsets, first+i)
	}
	return offsets
}

func (w *worker) append(items ...item) (success bool) {
	op := w.begin(request{Kind: plainAppend, Items: items})
	first, err := w.partitions[items[0].Part].Append(recordsOf(items)...)
	return w.end(op, consecutive(first, len(items)), err, log.ErrFull)
}

func (w *worker) appendPlainly() {
	for w.rest(pace) {
		w.append(w.newItems(anyPart(w.rng))...)
	}
}

// appendInBursts is busy enough for mapped writes.
func (w *worker) appendInBursts() {
	for w.rest(2 * time.Second) {
		p := anyPart(w.rng)
		for range 300 {
			it := w.newItem(w.rng, p)
			it.Role = inert
			w.append(it)
		}
	}
}

// appendOnce begins by repeating the last life's last appends, and repeats some of its own.
// A repeat has other records than the original, so that the model can tell which is stored.
func (w *worker) appendOnce() {
	const producer = 7
	last := w.plan.Sequences
	var acknowledged [len(parts)]bool
	for w.rest(pace) {
		p := anyPart(w.rng)
		req, next := request{Kind: onceRepeat}, last[p]
		if next.Count == 0 || acknowledged[p] && !oneIn(w.rng, 4) {
			req.Kind, next = onceAppend, sequence{next.First + next.Count, 1 + w.rng.Int64N(3)}
		}
		for i := range next.Count {
			it := w.newItem(w.rng, p)
			it.Idempotent, it.Sequence = true, next.First+i
			req.Items = append(req.Items, it)
		}

		op := w.begin(req)
		first, err := w.partitions[p].AppendOnce(producer, next.First, recordsOf(req.Items)...)
		if err == nil && req.Kind == onceRepeat {
			w.endAs(op, inDoubt)
			w.did(onceRepeat)
		} else {
			w.end(op, consecutive(first, len(req.Items)), err, log.ErrFull, log.ErrConflict)
		}

		last[p], acknowledged[p] = next, err == nil
		if wrong, ok := errors.AsType[*log.SequenceError](err); ok { // after a truncation
			last[p] = sequence{First: wrong.Next}
		}
	}
}

func (w *worker) appendConditionally() {
	for w.rest(pace) {
		p := anyPart(w.rng)
		partition := w.partitions[p]
		if oneIn(w.rng, 2) {
			items := w.newItems(p)
			op := w.begin(request{Kind: offsetAppend, Items: items})
			_, next := partition.Bounds()
			err := partition.AppendAt(next, recordsOf(items)...)
			w.end(op, consecutive(next, len(items)), err, log.ErrFull, log.ErrConflict)
			continue
		}
		it := w.newConditionalItem(p)
		op := w.begin(request{Kind: latestAppend, Items: []item{it}})
		offset, err := partition.AppendIfLatest([]byte(it.Key), it.Latest, it.record())
		w.end(op, []int64{offset}, err, log.ErrFull, log.ErrConflict)
	}
}

// newConditionalItem gives other writers a moment in which to break the condition.
func (w *worker) newConditionalItem(p part) item {
	it := w.newItem(w.rng, p)
	latest, err := w.partitions[p].Latest([]byte(it.Key))
	if w.ok(err, log.ErrNotFound) {
		w.saw([]sighting{identify(p, latest)})
	}
	it.Conditional, it.Latest = true, latest.Offset
	w.rest(pace)
	return it
}

var errGiveUp = errors.New("the test gives up")

// transact commits records to several partitions, at times with a condition or a timer.
func (w *worker) transact() {
	for w.rest(pace) {
		var items []item
		if oneIn(w.rng, 3) {
			items = append(items, w.newConditionalItem(anyPart(w.rng)))
		}
		items = append(items, w.newItems(anyPart(w.rng))...)
		items = append(items, w.newItem(w.rng, anyPart(w.rng)), w.newItem(w.rng, anyPart(w.rng)))
		if oneIn(w.rng, 5) {
			items = append(items, w.newTimer())
		}
		err := w.update(transaction, items, func(tx *log.Tx) error {
			switch w.rng.IntN(12) {
			case 0:
				return errGiveUp
			case 1:
				return tx.AppendAt(w.partitions[anyPart(w.rng)], 1<<50, log.Record{Key: []byte("never")})
			default:
				return nil
			}
		}, errGiveUp, log.ErrConflict)
		if isAny(err, log.ErrConflict) {
			w.did(failedTxn)
		}
	}
}

// update commits items, of which only the last may be a timer, with what finish adds.
func (c *child) update(k kind, items []item, finish func(*log.Tx) error, expected ...error) error {
	op := c.begin(request{Kind: k, Items: items})
	var kept *log.Tx
	appends := 0
	err := c.store.Update(func(tx *log.Tx) error {
		kept = tx
		var errs []error
		for _, it := range items {
			switch {
			case !it.Due.IsZero():
				errs = append(errs, c.scheduler.AddTx(tx, it.entry("")))
				continue
			case it.Conditional:
				errs = append(errs, tx.AppendIfLatest(c.partitions[it.Part], []byte(it.Key), it.Latest, it.record()))
			default:
				errs = append(errs, tx.Append(c.partitions[it.Part], it.record()))
			}
			appends++
		}
		return errors.Join(append(errs, finish(tx))...)
	})
	var offsets []int64
	if err == nil {
		for _, position := range kept.Positions()[:appends] {
			offsets = append(offsets, position.Offset)
		}
	}
	c.end(op, offsets, err, append(expected, log.ErrFull)...)
	return err
}

// fillTheStore holds a group up, fills the queue to the cap, and sees that it drains again.
func (w *worker) fillTheStore() {
	holdsUp := must(w.store.Group(inBatches.String()))
	for wait := time.Second; w.rest(wait); wait = 6 * time.Second {
		w.ok(holdsUp.Pause())
		for w.appendBallast() {
		}
		if !w.rest(300 * time.Millisecond) {
			return
		}
		w.did(fullStore)
		w.ok(holdsUp.Resume())
		for w.store.Stats().CappedBytes > maxBytes*3/4 || !w.appendBallast() {
			if !w.rest(pace) {
				return
			}
		}
		w.did(drainedStore)
	}
}

func (w *worker) appendBallast() (success bool) {
	it := w.newItem(w.rng, partOf(queue, w.rng.IntN(2)))
	it.Size, it.Role = 20<<10+w.rng.IntN(40<<10), ordinary
	return w.append(it)
}
