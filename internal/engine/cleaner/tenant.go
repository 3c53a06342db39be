package cleaner

import (
	"errors"
	"fmt"
	"time"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/log/logerr"
)

// Tenant returns the partition as one that can be asked for room.
func (c *Cleaner) Tenant() space.Tenant { return tenant{c} }

type tenant struct{ c *Cleaner }

func (t tenant) Trim() bool {
	t.c.Jobs.compactSoon()
	return t.c.log.Writer.Trim()
}

func (t tenant) Retain() bool {
	if s := t.c.log.Settings.Get(); !s.RetainUntilConsumed && s.RetainAge == 0 {
		return false
	}
	v := t.c.log.View
	before := v.Segments()[0]
	_, _ = t.c.retain() // the background reports a failure
	return v.Segments()[0] != before
}

func (t tenant) Drains() bool {
	c, s := t.c, t.c.log.Settings.Get()
	if c.log.View.Segments()[0].Base == c.log.View.End() {
		return false
	}
	if s.RetainUntilConsumed {
		if _, hasGroups := c.env.Consumed(c.source.ID); hasGroups {
			return true
		}
	}
	return s.RetainAge > 0 || c.Jobs.storeFull.Load()
}

// HeldUp names an open transaction, unless the partition will make room without its end.
func (t tenant) HeldUp() string {
	v, open := t.c.log.View, t.c.log.Txns.Blocking()
	if len(open) == 0 || !t.stopsAt(open[0].First) {
		return ""
	}
	return fmt.Sprintf("producer %d has a transaction open in %v, where nothing from offset %d on is removed until it ends or is aborted",
		open[0].Producer.ID, v, open[0].First)
}

// stopsAt reports whether removal has got as far as offset. Retention has once that is in the
// oldest segment, and compaction once it is in a rolled one and nothing older is about to go.
func (t tenant) stopsAt(offset int64) bool {
	list := t.c.log.View.Segments()
	if len(list) == 1 || offset < list[1].Base {
		return true
	}
	return t.c.log.Settings.Get().Compact && offset < list[len(list)-1].Base && !t.Drains()
}

func (t tenant) NeverDrop() (dir string, never bool) {
	return t.c.dir.Path, t.c.log.Settings.Get().NeverDrop
}

func (t tenant) OldestArrival() (arrival int64, ok bool) {
	list, next := t.c.log.Writer.Contents()
	infos, err := describeSegments(list[:1], time.Now().UnixMilli())
	if err != nil || list[0].Base == next || t.c.log.Writer.Check() != nil {
		return 0, false
	}
	return infos[0].arrival, true
}

// DropOldest gives up no segment while one that it gave up before cannot be deleted: that
// would lose records and free nothing. Nor does it once retention has freed what was needed.
func (t tenant) DropOldest(needed func() bool) bool {
	c, v := t.c, t.c.log.View
	before, spared := v.Segments()[0], false
	err := c.change(func() error {
		spared = len(c.pendingDeletes) > 0 || !needed()
		if spared {
			return c.deletePending()
		}
		if c.log.Settings.Get().NeverDrop {
			return nil // it has been set since the partition was chosen
		}
		list, start := c.log.Writer.Contents()
		if len(list) > 1 {
			start = list[1].Base
		}
		return c.advanceStart(start, &c.dropped)
	})
	if err != nil && !errors.Is(err, logerr.ErrClosed) {
		c.dir.Logger.Warn("cannot drop the oldest segment", "partition", c.dir.String(), "error", err)
		c.Jobs.Schedule()
	}
	return err == nil && (spared || v.Segments()[0] != before)
}
