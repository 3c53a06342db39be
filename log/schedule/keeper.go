package schedule

import (
	"errors"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// keeper is the one writer of a store's runs, checkpoints and progress. What makes it the
// only one is its claim. It is not safe for concurrent use.
type keeper struct {
	*Scheduler
	p     *log.Partition
	claim *log.Claim
	index *index

	nextFlush time.Time // after one that found the store full
}

// newKeeper fails with ErrConflict while there is another. The caller releases the claim.
func (s *Scheduler) newKeeper(p *log.Partition) (*keeper, error) {
	group, err := s.store.Group(topicName)
	if err != nil {
		return nil, err
	}
	claims, err := group.Claim(p)
	if err != nil {
		return nil, err
	}
	_, end := p.Bounds()
	x, err := loadIndex(p, claims[0].Progress().Offset, end)
	if err != nil {
		claims[0].Release()
		return nil, err
	}
	return &keeper{Scheduler: s, p: p, claim: claims[0], index: x}, nil
}

// catchUp reads the log up to where it ends now, and turns the tail into a run whenever it is full.
func (k *keeper) catchUp() error {
	const flushPause = 5 * time.Second
	x := k.index
	start, end := k.p.Bounds()
	if start > x.low {
		k.logger.Warn("the start of the schedule has been removed, with any entries that were pending there", "from", x.low, "to", start)
		x.apply(progress{low: start})
	}
	for x.read < end {
		if err := x.readMore(end); err != nil {
			return err
		}
		isFull := x.read-x.tail.from >= k.maxTail || x.tail.logBytes() >= maxTailBytes
		// A checkpoint supersedes the progress before it, so it must wait for all that that speaks of.
		if !isFull || len(x.finished) > 0 || time.Now().Before(k.nextFlush) {
			continue
		}
		err := k.flush()
		if errors.Is(err, log.ErrFull) {
			k.nextFlush = time.Now().Add(flushPause)
		} else if err != nil && !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
	return nil
}

// flush stores the tail as a run.
func (k *keeper) flush() error {
	x := k.index
	refs := x.tail.earliest(never, x.tail.byTime.Len())
	added := run{from: x.tail.from, to: x.read, logBytes: x.tail.logBytes(), count: int64(len(refs)), pendingBytes: x.tail.pendingBytes}
	saved := checkpoint{x.low, append(slices.Clip(x.runs), added)}
	write := func(tx *log.Tx) error {
		// The blocks go after the first record and so are free of MaxUpdateBytes.
		err := tx.AppendUnlimited(k.p, progress{}.encode())
		for block := range slices.Chunk(refs, blockRefs) {
			err = errors.Join(err, tx.Append(k.p, encodeBlock(block)))
		}
		return errors.Join(err, tx.AppendUnlimited(k.p, saved.encode()))
	}
	err := k.store.Update(write)
	if errors.Is(err, log.ErrFull) {
		err = updateInSpareRoom(k.store, k.p, write)
	}
	if err != nil {
		return err
	}
	// Only the log knows at which offsets the blocks have landed.
	_, end := k.p.Bounds()
	stored, _, err := readCheckpoint(k.p, end)
	if err != nil {
		return err
	}
	if len(stored.runs) > 0 { // or else a full store has dropped it already
		x.runs = append(x.runs, stored.runs[len(stored.runs)-1])
	}
	x.tail = newTail(x.read)
	return nil
}

// pending returns the entries that refs stand for, without those that have been superseded.
func (k *keeper) pending(refs []ref) ([]item, error) {
	items, err := fetch(k.p, refs)
	if err != nil {
		return nil, err
	}
	if len(items) < len(refs) {
		k.logger.Warn("entries of the schedule have been removed from its topic", "entries", len(refs)-len(items))
	}
	return k.index.dropSuperseded(items)
}

// change is one transaction of a keeper.
type change struct {
	done    progress
	taken   []item                 // the pending entries that done finishes
	written []log.Record           // what takes the place of those
	also    func(tx *log.Tx) error // the rest of the transaction
}

// commit stores a change by means of update, on the condition that no entry that it takes has
// been replaced or cancelled since the index was read. Otherwise the error is ErrConflict.
func (k *keeper) commit(c change, update func(func(*log.Tx) error) error) error {
	hasIDs := slices.ContainsFunc(c.taken, func(it item) bool { return it.id != "" })
	_, end := k.p.Bounds()
	// That the log has not grown at all is far cheaper to check than each ID.
	byEnd := hasIDs && end == k.index.read
	write := func(tx *log.Tx) (err error) {
		if byEnd {
			err = tx.AppendAt(k.p, end)
		}
		// This lifts MaxUpdateBytes, so it comes before all that has a size.
		err = errors.Join(err, tx.AppendUnlimited(k.p, c.done.encode()))
		for i := 0; i < len(c.taken) && hasIDs && !byEnd && err == nil; i++ {
			if it := &c.taken[i]; it.id != "" {
				err = tx.AppendIfLatest(k.p, []byte(it.id), it.offset)
			}
		}
		if err != nil {
			return err
		}
		if err := appendInBatches(tx, k.p, c.written, ownBatchBytes); err != nil {
			return err
		}
		return c.also(tx)
	}
	err := update(write)
	if byEnd && errors.Is(err, log.ErrConflict) {
		byEnd = false
		err = update(write)
	}
	if err == nil {
		k.index.apply(c.done)
	}
	return err
}
