package schedule

import (
	"math/rand/v2"

	"github.com/furrow/furrow/log"
)

// minGarbage is the least that is worth cleaning up while the store has room.
const minGarbage = 256 << 10

// cleaner frees the start of the log, by copying the entries that are pending there to its end.
type cleaner struct {
	*keeper

	current   float64 // the share of the runs' entries that have not been superseded
	sampledAt int64   // changes, when that was estimated
	copied    int64   // how many refs cleaning has dealt with

	passUntil  int64 // in a full store, the offset up to which to clean whatever it takes
	readAtPass int64 // where the log ended after the last such pass
}

// weigh estimates the size of the log, and how much of that is pending entries.
func (c *cleaner) weigh() (total, pending int64, _ error) {
	const resampleShare = 32
	x := c.index
	var inRuns, refs int64
	for i := range x.runs {
		r := &x.runs[i]
		total += int64(r.shareFrom(x.low) * float64(r.logBytes))
		inRuns += int64(r.shareFrom(x.low) * float64(r.pendingBytes))
		refs += r.count - r.next
	}
	changes := x.idsRead + c.copied
	if inRuns > 0 && (c.sampledAt < 0 || changes-c.sampledAt > refs/resampleShare) {
		if err := c.sample(); err != nil {
			return 0, 0, err
		}
		c.sampledAt = changes
	}
	return total + x.tail.logBytes(), int64(c.current*float64(inRuns)) + x.tail.pendingBytes, nil
}

// sample looks up some entries of the runs, which do not know of replacements and cancellations.
func (c *cleaner) sample() error {
	const samples = 64
	x := c.index
	var all int64
	for i := range x.runs {
		all += x.runs[i].pendingBytes
	}
	var refs []ref
	step := all/samples + 1
	skip := rand.Int64N(step)
	for _, r := range x.runs {
		for ; skip < r.pendingBytes && r.next < r.count; skip += step {
			probe := r
			probe.next, probe.head = r.next+rand.Int64N(r.count-r.next), nil
			ok, err := probe.peek(x)
			if err != nil {
				return err
			}
			if ok && probe.head[0].offset >= x.low {
				refs = append(refs, probe.head[0])
			}
		}
		skip = max(skip-r.pendingBytes, 0)
	}
	items, err := c.pending(refs)
	c.current = 1
	if len(refs) > 0 {
		c.current = float64(len(items)) / float64(len(refs))
	}
	return err
}

// inPass reports whether room is being made in a full store.
func (c *cleaner) inPass() bool { return c.index.low < c.passUntil }

// makeRoom starts a pass over the whole log, unless that would free next to nothing.
func (c *cleaner) makeRoom() error {
	const minShare = 128
	if c.inPass() || c.index.read == c.readAtPass {
		return nil
	}
	c.sampledAt = -1
	total, pending, err := c.weigh()
	if total-pending > total/minShare {
		c.passUntil = c.index.read
	}
	return err
}

// step cleans a little if that is due, and reports whether it was.
func (c *cleaner) step() (bool, error) {
	// In a full store, the copies of a whole segment must fit before the segment goes. The last
	// step for each reaches into the next, so it has to be small.
	const passSteps, minStepBytes = 128, 2 << 10
	total, pending, err := c.weigh()
	if err != nil || !c.inPass() && total-pending < max(pending, c.minGarbage) {
		return false, err
	}
	if !c.inPass() {
		return true, c.copyOldest(maxBatchBytes)
	}
	oldest, err := c.oldest(min(max(total/passSteps, minStepBytes), maxBatchBytes))
	if err != nil {
		return true, err
	}
	switch {
	case len(oldest.items) == 0:
	case oldest.items[0].offset > c.index.low: // what needs no copies goes first, as they may not fit
		oldest = stretch{end: oldest.items[0].offset}
	case c.store.Options().MaxBytes == 0 && oldest.isDense() && total-pending < total/4:
		// Only a cap keeps room for the copies of a whole segment. On a full disk they would use up
		// the room that deliveries need, and free nothing.
		c.giveUpPass()
		return false, nil
	}
	if err := c.copyForward(oldest); err != nil {
		return true, err
	}
	_, c.readAtPass = c.p.Bounds()
	return true, nil
}

// stretch is the start of the log, up to an offset.
type stretch struct {
	items []item // those that are pending, by offset
	end   int64
}

// isDense reports whether the items take more than an eighth of the offsets from the first on.
func (s stretch) isDense() bool { return 8*int64(len(s.items)) > s.end-s.items[0].offset }

// oldest returns a stretch with about maxBytes of entries, or less.
func (c *cleaner) oldest(maxBytes int64) (stretch, error) {
	refs, low, err := c.index.oldest()
	if err != nil {
		return stretch{}, err
	}
	for i, bytes := 0, int64(0); i < len(refs); i++ {
		if i == maxBatchRefs || bytes >= maxBytes {
			refs, low = refs[:i], refs[i].offset
			break
		}
		bytes += refs[i].size
	}
	items, err := c.pending(refs)
	c.copied += int64(len(refs))
	return stretch{items, low}, err
}

func (c *cleaner) copyOldest(maxBytes int64) error {
	oldest, err := c.oldest(maxBytes)
	if err != nil {
		return err
	}
	return c.copyForward(oldest)
}

// copyForward frees a stretch.
func (c *cleaner) copyForward(s stretch) error {
	items, low := s.items, s.end
	deleteSpareGroup(c.store)
	if len(items) == 0 {
		// The log says already that nothing here is pending.
		err := c.claim.Commit(log.Progress{Offset: low})
		if err == nil {
			c.index.apply(progress{low: low})
		}
		return err
	}
	copies, _ := encodeItems(items)
	consume := func(tx *log.Tx) error {
		first := c.claim.Progress().Offset
		if first >= low {
			return nil
		}
		// To consume a record of the oldest segment is what gives the copies room in a full store.
		start, _ := c.p.Bounds()
		oldest := min(max(first, start), low-1)
		if err := tx.Consume(c.claim, log.OffsetRange{First: oldest, Next: oldest + 1}); err != nil {
			return err
		}
		return tx.Consume(c.claim, log.OffsetRange{First: first, Next: low})
	}
	return c.commit(change{done: progress{low: low}, taken: items, written: copies, also: consume}, c.store.Update)
}

// giveUpPass leaves the spare room to deliveries again, since copies do not fit or do not pay.
func (c *cleaner) giveUpPass() { c.passUntil, c.readAtPass = 0, 0 }
