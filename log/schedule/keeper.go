package schedule

import (
	"errors"
	"fmt"
	"maps"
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
	damaged   int       // how many missing blocks have been warned of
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
		// A checkpoint supersedes the progress before it, so it must wait for all that
		// that speaks of.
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
		// This record says nothing, but lifts MaxUpdateBytes for the blocks.
		err := tx.AppendUnlimited(k.p, progress{}.encode())
		for block := range slices.Chunk(refs, blockRefs) {
			err = errors.Join(err, tx.Append(k.p, encodeBlock(block)))
		}
		err = errors.Join(err, tx.AppendUnlimited(k.p, saved.encode()))
		if len(x.ahead) > 0 { // which a checkpoint does not hold
			err = errors.Join(err, tx.AppendUnlimited(k.p, progress{tail: slices.Sorted(maps.Keys(x.ahead))}.encode()))
		}
		return err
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
	start, _ := k.p.Bounds()
	if last := len(stored.runs) - 1; last >= 0 && stored.runs[last].to == added.to {
		x.runs = append(x.runs, stored.runs[last])
	} else if start < added.to { // or else a full store has dropped it already
		return fmt.Errorf("%w: the checkpoint just written to %v is missing", log.ErrCorrupt, k.p)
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

// warnOfDamage tells of the blocks that have been found missing since the last call.
func (k *keeper) warnOfDamage() {
	if found := len(k.index.damaged) - k.damaged; found > 0 {
		k.damaged += found
		k.logger.Warn("part of the schedule's index is missing, as after a repair; the entries that it listed will not arrive", "most", found*blockRefs)
	}
}

// change is one transaction of a keeper.
type change struct {
	done    progress
	taken   []item                 // the pending entries that done finishes
	written []log.Record           // what takes the place of those
	also    func(tx *log.Tx) error // the rest of the transaction
}

// updateFunc is [log.Store.Update], or what stands in for it.
type updateFunc func(func(*log.Tx) error) error

// commit stores a change by means of update, on the condition that no entry that it takes has
// been replaced or cancelled since the index was read. Otherwise the error is ErrConflict.
func (k *keeper) commit(c change, update updateFunc) error {
	ids := map[string]bool{}
	for i := range c.taken {
		if id := c.taken[i].id; id != "" {
			ids[id] = true
		}
	}
	// That the log has not grown is far cheaper for the store to check than each ID, and
	// after a restart does not wait for the key index to be loaded.
	_, end := k.p.Bounds()
	err := log.ErrConflict
	if len(ids) >= manyIDs {
		err = k.withoutAdds(func() error {
			end, err := k.checkUnread(ids)
			if err != nil {
				return err
			}
			return k.write(c, update, end)
		})
	} else if len(ids) > 0 && end == k.index.read {
		err = k.write(c, update, end)
	}
	if errors.Is(err, log.ErrConflict) {
		return k.write(c, update, anyEnd)
	}
	return err
}

// checkUnread returns the end of the log, or ErrConflict if what the index has not read
// has one of ids.
func (k *keeper) checkUnread(ids map[string]bool) (end int64, _ error) {
	_, end = k.p.Bounds()
	for rec, err := range k.p.Records(k.index.read) {
		if errors.Is(err, log.ErrOutOfRange) || ids[string(rec.Key)] {
			return 0, log.ErrConflict
		} else if err != nil {
			return 0, err
		}
	}
	return end, nil
}

const anyEnd = -1

// write stores a change if the log ends at end or, given anyEnd, if each ID is as it was.
func (k *keeper) write(c change, update updateFunc, end int64) error {
	byEnd := end != anyEnd
	err := update(func(tx *log.Tx) (err error) {
		if byEnd {
			err = tx.AppendAt(k.p, end)
		}
		// This lifts MaxUpdateBytes, so it comes before all that has a size.
		err = errors.Join(err, tx.AppendUnlimited(k.p, c.done.encode()))
		for i := 0; i < len(c.taken) && !byEnd && err == nil; i++ {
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
	})
	if err == nil {
		k.index.apply(c.done)
	}
	return err
}
