package state

import (
	"fmt"
	"time"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Control is what a claim's holder is to obey; log.Control documents it.
type Control struct {
	Paused    bool
	RetryNow  []int64
	Discarded []int64
	Changed   <-chan struct{}
}

// inbox is what a claim's holder has yet to hear of. The claimSet's mu guards it.
type inbox struct {
	retryNow, discarded []int64
	changed             chan struct{} // nil unless the holder has been given one that is still open
}

func (in *inbox) notify() {
	if in.changed != nil {
		close(in.changed)
		in.changed = nil
	}
}

// Control empties the claim's inbox.
func (c *Claim) Control() Control {
	// The inbox comes first, so that a pause which is missed here closes its channel.
	in := c.keeper.claims.emptyInbox(c)
	return Control{c.keeper.stored.isPaused(c.group), in.retryNow, in.discarded, in.changed}
}

// control calls do between rounds, so that it finds all that has been committed, and
// nothing is committed until it has stored its change and told the holders.
func (k *Keeper) control(do func() error) (err error) {
	k.rounds.WithTurn(func(turn txn.Turn) {
		k.stored.snapshotIfDue(turn)
		err = do()
	})
	return err
}

// SetPaused durably pauses or resumes a group, and tells those who hold its claims.
func (k *Keeper) SetPaused(group string, paused bool) error {
	return k.control(func() error {
		var was, stored bool
		err := k.View(func(t *Table) { was, stored = t.IsPaused(group), t.groups[group] != nil })
		switch {
		case err != nil:
			return err
		case !was && !stored:
			return logerr.ErrNotFound
		case was == paused:
			return nil
		}
		if err := k.stored.write([]batch.Record{pauseRecord(group, paused)}); err != nil {
			return err
		}
		return k.View(func(t *Table) {
			for _, at := range t.placesOf(group) {
				k.claims.tell(at, func(*inbox) {})
			}
		})
	})
}

// RetryNow durably makes a waiting record due, and tells the holder of the claim.
func (k *Keeper) RetryNow(group string, p *partition.Writable, offset int64) error {
	hasten := func(r Retry) Progress {
		r.Due = min(r.Due, time.Now().UnixMilli())
		return Progress{Retries: []Retry{r}}
	}
	return k.changeWaiting(group, p, offset, hasten, func(in *inbox) { in.retryNow = append(in.retryNow, offset) })
}

// Discard durably finishes a waiting record, and tells the holder of the claim.
func (k *Keeper) Discard(group string, p *partition.Writable, offset int64) error {
	finish := func(Retry) Progress { return Progress{Finished: []Range{{offset, offset + 1}}} }
	err := k.changeWaiting(group, p, offset, finish, func(in *inbox) { in.discarded = append(in.discarded, offset) })
	if err == nil {
		p.Cleaner.Jobs.Finished(offset + 1)
		p.Cleaner.Jobs.Consumed()
	}
	return err
}

// changeWaiting stores what change makes of a record's retry. It need not sync the
// record, since the commit of the retry did.
func (k *Keeper) changeWaiting(group string, p *partition.Writable, offset int64, change func(Retry) Progress, tell func(*inbox)) error {
	at := place{group, p.ID()}
	return k.control(func() error {
		if err := closed(p); err != nil {
			return err
		}
		retry, err := k.stored.waiting(at, offset)
		if err != nil {
			return fmt.Errorf("%v: %w", p, err)
		}
		var recs []batch.Record
		if rec, changed := k.stored.recordOf(at, []Progress{change(retry)}); changed {
			recs = append(recs, rec)
		}
		if err := k.stored.write(recs); err != nil {
			return err
		}
		return k.View(func(*Table) { k.claims.tell(at, tell) })
	})
}

// waiting returns the stored retry of an offset, or says why there is none.
func (s *storedTable) waiting(at place, offset int64) (retry Retry, err error) {
	var why string
	err = s.view(func(t *Table) {
		stored, exists := t.entry(at)
		var found bool
		retry, found = stored.retries.atOrAfter(offset)
		switch {
		case found && retry.Offset == offset:
		case !exists:
			why = "the group does not read this partition"
		case offset >= 0 && stored.has(offset):
			why = "the group has finished it"
		default:
			why = "no attempt at it has failed"
		}
	})
	if why != "" {
		err = fmt.Errorf("%w: offset %d is not waiting for a retry: %s", logerr.ErrNotFound, offset, why)
	}
	return retry, err
}
