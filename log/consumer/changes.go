package consumer

import (
	"maps"
	"slices"

	"github.com/furrow/furrow/log"
)

// changes is what has happened in a window since its last commit. A [log.Claim] adds a
// commit to what it has, so it is sent only that, and waiting records cost it nothing.
// Any other lease gets the whole progress, as [Lease] promises.
type changes struct {
	enabled bool

	// reported is how far the window reached at the last commit. What is finished beyond
	// shows in the window itself, so records that are handled promptly are not listed.
	reported int64
	finished []log.OffsetRange // below reported, in no order
	retries  map[int64]log.RetryState
}

func (c *changes) noteFinished(span log.OffsetRange) {
	if !c.enabled || span.Next > c.reported {
		return
	}
	if last := len(c.finished) - 1; last >= 0 && c.finished[last].Next == span.First {
		c.finished[last].Next = span.Next
	} else {
		c.finished = append(c.finished, span)
	}
}

func (c *changes) noteRetry(retry log.RetryState) {
	if !c.enabled {
		return
	}
	if c.retries == nil {
		c.retries = map[int64]log.RetryState{}
	}
	c.retries[retry.Offset] = retry
}

// take returns the changes to w and to what has been parked from it, and begins anew.
func (c *changes) take(w *window, parked *offsetSet) log.Progress {
	p := log.Progress{Offset: parked.lowest(w.offset()), Finished: c.finished, Retries: slices.Collect(maps.Values(c.retries))}
	from := c.reported
	finishUpTo := func(next int64) {
		if from < next {
			p.Finished = append(p.Finished, log.OffsetRange{First: from, Next: next})
		}
	}
	passParked := func(offset int64) bool {
		finishUpTo(offset)
		from = offset + 1
		return true
	}
	for t := range w.unfinishedFrom(c.reported) {
		if from < t.first {
			parked.ascend(from, t.first, passParked)
			finishUpTo(t.first)
		}
		from = t.record.Offset + 1
	}
	parked.ascend(from, w.reached, passParked)
	finishUpTo(w.reached)
	*c = changes{enabled: true, reported: w.reached}
	return p
}

// putBack has changes that could not be committed taken again.
func (c *changes) putBack(p log.Progress) {
	if !c.enabled {
		return
	}
	c.finished = append(c.finished, p.Finished...)
	for _, retry := range p.Retries {
		if _, newer := c.retries[retry.Offset]; !newer {
			c.noteRetry(retry)
		}
	}
}
