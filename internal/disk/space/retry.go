package space

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Tenant is a partition, as far as it can give room back.
type Tenant interface {
	// Trim gives back the space allocated ahead, and reports whether there was any. It
	// also makes compaction due.
	Trim() bool

	// Retain applies retention now, and reports whether that deleted a segment.
	Retain() bool

	// Drains reports whether it has records that time, its groups or compaction will remove.
	Drains() bool

	// HeldUp returns what keeps it from removing more records, and the remedy, or "".
	HeldUp() string

	// NeverDrop returns its directory, and whether its records are exempt from DropOldest.
	NeverDrop() (dir string, never bool)

	// OldestArrival returns when the oldest segment got its last record, unless the
	// partition is empty.
	OldestArrival() (arrival int64, ok bool)

	// DropOldest gives up the oldest segment if that is still needed, and reports
	// whether it got anywhere.
	DropOldest(needed func() bool) bool
}

// A write that finishes a record waits this long for room, which is time for its
// group to commit the records before it, and for retention to delete them.
const (
	maxFinishPause = 50 * time.Millisecond
	finishPatience = 2 * time.Second
)

// Retry takes the error of a write. While that is for lack of room and room can be
// made, it calls the write again. Need, unless it is nil, returns the size of the whole
// of which the refused write may be only a part. The caller holds no lock of a tenant.
func (s *Space) Retry(err error, need func() int64, again func() error) error {
	deadline := time.Now().Add(finishPatience)
	for try := 0; isFull(err); try++ {
		refused, ok := errors.AsType[*FullError](err)
		if !ok || refused.Hopeless() {
			return err
		}
		full := *refused
		if need != nil {
			full.Need = max(full.Need, need())
		}
		if !s.awaitRoom(&full, try == 0, deadline) {
			if full.temporary {
				return &full
			}
			if full.neverDrop {
				err = fmt.Errorf("%w%s", err, neverDropNote)
			}
			return s.withHoldUp(err)
		}
		err = again()
	}
	return err
}

// withHoldUp adds to a refusal the first tenant that is kept from making room.
func (s *Space) withHoldUp(err error) error {
	for _, t := range s.config.Tenants() {
		if cause := t.HeldUp(); cause != "" {
			return fmt.Errorf("%w; %s", err, cause)
		}
	}
	return err
}

// drainsUnaided reports whether a tenant will make room with no help from outside.
func drainsUnaided(t Tenant) bool { return t.Drains() && t.HeldUp() == "" }

// awaitRoom reports whether a write is worth another try. If not, and nothing in the
// store will change that, the store is stuck.
func (s *Space) awaitRoom(full *FullError, firstTry bool, deadline time.Time) bool {
	if full.Hopeless() {
		return false
	}
	for pause := time.Millisecond; ; pause = min(2*pause, maxFinishPause) {
		tenants := s.config.Tenants()
		trimmed, deleted := s.makeRoom(full, tenants)
		// What a try allocates ahead can always be trimmed, so that counts only once.
		if deleted || firstTry && (trimmed || full.maxBytes > 0 && s.hasRoom(full)) {
			return true
		}
		drains := slices.ContainsFunc(tenants, Tenant.Drains)
		if !full.Priority.finishesRecords() || !drains || !time.Now().Before(deadline) {
			full.temporary = drains && full.Priority == RunAhead
			s.noteRefusal(full, tenants)
			return false
		}
		time.Sleep(pause)
		if s.hasRoom(full) {
			return true
		}
	}
}

func (s *Space) makeRoom(full *FullError, tenants []Tenant) (trimmed, deleted bool) {
	// One at a time, so that many appenders do not drop a segment each.
	s.reclaiming.Lock()
	defer s.reclaiming.Unlock()
	for _, t := range tenants {
		if t.Trim() {
			trimmed = true
		}
		if full.Priority.finishesRecords() && t.Retain() {
			deleted = true
		}
	}
	if s.config.DropOldest && full.maxBytes > 0 {
		deleted = s.dropOldest(full, slices.Clone(tenants))
	}
	return trimmed, deleted
}

// hasRoom reports whether what refused a write would take it now.
func (s *Space) hasRoom(full *FullError) bool {
	if full.maxBytes > 0 {
		return s.ledger.fits(full.Priority, full.Need) == nil
	}
	free, err := s.Free(full.dir)
	return err == nil && free >= full.Need+blockBytes && !s.reserveOf(full.dir+separator).isShort()
}

// dropOldest reports whether there is room now.
func (s *Space) dropOldest(full *FullError, tenants []Tenant) bool {
	needed := func() bool { return s.ledger.fits(full.Priority, full.Need) != nil }
	kept := map[string]bool{s.config.StateDir: true}
	tenants = slices.DeleteFunc(tenants, func(t Tenant) bool {
		dir, never := t.NeverDrop()
		if never {
			kept[dir] = true
		}
		return never
	})
	if needed() && !s.ledger.fitsIfEmptied(full.Priority, full.Need, kept) {
		full.neverDrop = len(kept) > 1
		return false
	}
	for needed() {
		oldest, oldestArrival := -1, int64(0)
		for i, t := range tenants {
			if arrival, ok := t.OldestArrival(); ok && (oldest < 0 || arrival < oldestArrival) {
				oldest, oldestArrival = i, arrival
			}
		}
		if oldest < 0 {
			return !needed() // retention may have got there first
		}
		if !tenants[oldest].DropOldest(needed) {
			tenants = slices.Delete(tenants, oldest, oldest+1)
		}
	}
	return true
}

func (p Priority) finishesRecords() bool { return p == RunAhead || p == Finish }

// stuck is a refusal for which nothing in the store will make room.
type stuck struct {
	err   *FullError
	since time.Time
}

func (s *Space) noteRefusal(full *FullError, tenants []Tenant) {
	if full.Priority == Append && slices.ContainsFunc(tenants, drainsUnaided) {
		return // that is what a cap is for
	}
	note := &stuck{full, time.Now()}
	if known := s.stuck.Load(); full.temporary && known != nil && s.lastFreed.Load() < known.since.UnixNano() {
		return
	}
	s.stuck.Store(note)
}

// Stuck returns the error of a write for which nothing in the store makes room, until
// there is some. One that waits for older records counts once none has gone for a minute.
func (s *Space) Stuck() error {
	known := s.stuck.Load()
	switch {
	case known == nil:
		return nil
	case s.hasRoom(known.err) || known.err.temporary && s.lastFreed.Load() >= known.since.UnixNano(),
		known.err.Priority == Append && slices.ContainsFunc(s.config.Tenants(), drainsUnaided):
		s.stuck.CompareAndSwap(known, nil)
		return nil
	case known.err.temporary && time.Since(known.since) < time.Minute:
		return nil
	}
	return s.withHoldUp(known.err)
}
