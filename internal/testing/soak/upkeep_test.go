package soak

import (
	"time"

	"github.com/furrow/furrow/log"
)

func (w *worker) compact() {
	for w.rest(time.Second) {
		if w.ok(w.partitions[partOf(table, w.rng.IntN(2))].Compact(w.ctx), log.ErrFull) {
			w.did(compaction)
		}
	}
}

// erase begins with the secrets that earlier lives have left.
func (w *worker) erase() {
	left := w.plan.Secrets
	for w.rest(100 * time.Millisecond) {
		select {
		case s := <-w.secrets:
			left = append(left, s)
		default:
		}
		if len(left) == 0 {
			continue
		}
		s := left[0]
		if oneIn(w.rng, 2) { // so that the journal and the active segment have the key
			w.append(item{ID: w.newID(), Part: s.Part, Key: s.Key, Secret: true})
		}
		op := w.begin(request{Kind: erasure, Part: s.Part, Key: s.Key})
		_, err := w.partitions[s.Part].Erase(w.ctx, []byte(s.Key))
		if !w.ok(err, log.ErrFull) {
			w.endAs(op, inDoubt)
			continue
		}
		w.endAs(op, succeeded)
		checkErased(w.plan.Store, s.Key)
		left = left[1:]
	}
}

func (w *worker) backUp() {
	for w.rest(time.Second) {
		op := w.begin(request{Kind: backup})
		_, err := w.store.Backup(w.ctx, w.plan.Backup, log.BackupOptions{})
		w.end(op, nil, err, log.ErrConflict) // with one truncation after another
	}
}

// truncate keeps to two partitions in each life. A truncation would excuse a record's
// loss, and might empty a store that is wedged.
func (w *worker) truncate() {
	victims := []part{anyPart(w.rng), anyPart(w.rng)}
	for w.rest(500 * time.Millisecond) {
		p := pick(w.rng, victims...)
		start, end := w.partitions[p].Bounds()
		count := w.rng.Int64N(min(end-start, pick[int64](w.rng, 10, 30, 300)) + 1)
		req, truncate := request{Kind: truncateBefore, Part: p, Offset: start + count}, w.partitions[p].TruncateBefore
		if oneIn(w.rng, 2) {
			req.Kind, req.Offset, truncate = truncateAfter, end-1-count, w.partitions[p].TruncateAfter
		}
		op := w.begin(req)
		err := truncate(req.Offset)
		if req.Kind == truncateBefore {
			w.end(op, nil, err)
		} else { // Retention may have overtaken the offset, or it may be inside a transaction.
			w.end(op, nil, err, log.ErrOutOfRange, log.ErrInvalid, log.ErrFull)
		}
	}
}
