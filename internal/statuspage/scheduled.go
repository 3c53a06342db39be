package statuspage

import (
	"time"

	"github.com/furrow/furrow/log/schedule"
)

// maxScheduled is how far the pages go, since each has to pass over the entries before it.
const maxScheduled = 10_000

type scheduledPage struct {
	Entries        []entryRow
	Previous, Next string
	TooMany        bool
}

type entryRow struct {
	ID, Cron, Topic string
	At              time.Time
	Key, Value      excerpt
}

func (h *handler) scheduled(r *request) (page scheduledPage, err error) {
	from, err := r.index("from", maxScheduled)
	if err != nil {
		return page, err
	}
	scheduler, err := schedule.Open(h.store, schedule.Options{})
	if err != nil {
		return page, err
	}
	if from > 0 {
		page.Previous = r.with("from", max(from-pageRows, 0))
	}
	seen := 0
	for e, err := range scheduler.Pending() {
		switch {
		case err != nil:
			return page, err
		case r.ctx.Err() != nil:
			return page, r.ctx.Err()
		case seen == maxScheduled:
			page.TooMany = true
			return page, nil
		case len(page.Entries) == pageRows || r.bytes >= workBytes:
			page.Next = r.with("from", seen)
			return page, nil
		case seen >= from:
			r.charge(e.Record)
			page.Entries = append(page.Entries, entryRow{e.ID, e.Cron, e.Topic, e.At, excerptOf(e.Record.Key, rowBytes), excerptOf(e.Record.Value, rowBytes)})
		}
		seen++
	}
	return page, nil
}
