package statuspage

import (
	"slices"

	"github.com/furrow/furrow/log"
)

type failingPage struct {
	Troubles []trouble
	Groups   []groupFigures // those that have missed records, or could not be measured
	Waiting  []waitingRow
	Latest   []failure
	KnowsWhy bool // handlers' errors are at hand

	TroublePager, GroupPager, WaitingPager pager
}

// waitingRow is a record that waits for another attempt.
type waitingRow struct {
	log.RetryState
	Group, Topic string
	Partition    int
	Key          *excerpt // nil if it was not read
	Error        string
}

func (h *handler) failing(r *request) (page failingPage, err error) {
	const latestShown = 20
	groups, err := h.store.Groups()
	if err != nil {
		return page, err
	}
	if r.has("group") {
		groups = slices.DeleteFunc(groups, func(g *log.Group) bool { return g.Name() != r.query.Get("group") })
	}
	groups, page.GroupPager, err = pageOf(r, "groups", groups)
	if err != nil {
		return page, err
	}
	page.Troubles, page.TroublePager, err = pageOf(r, "troubles", h.meter.storeFigures().Troubles)
	if err != nil {
		return page, err
	}
	figures := h.meter.groupFigures(r, groups)
	page.Waiting, page.WaitingPager, err = h.waiting(r, figures)
	page.Groups = slices.DeleteFunc(figures, func(g groupFigures) bool { return g.Measured && g.Missed == 0 })

	failures := h.Failures.latest()
	if r.has("group") {
		failures = slices.DeleteFunc(failures, func(f failure) bool { return f.Group != r.query.Get("group") })
	}
	for i, w := range page.Waiting {
		at := slices.IndexFunc(failures, func(f failure) bool {
			return f.Offset == w.Offset && f.Partition == w.Partition && f.Topic == w.Topic && f.Group == w.Group
		})
		if at >= 0 {
			page.Waiting[i].Error = failures[at].Error
		}
	}
	page.Latest, page.KnowsWhy = failures[:min(len(failures), latestShown)], h.Failures != nil
	return page, err
}

// waiting returns a page of the groups' waiting records. It goes by their counts, so as to
// look only into the partitions that are on the page.
func (h *handler) waiting(r *request, groups []groupFigures) (rows []waitingRow, _ pager, _ error) {
	total := 0
	for _, g := range groups {
		total += int(g.Waiting)
	}
	shown, pages, err := pageOf(r, "from", make([]struct{}, total))
	if err != nil {
		return nil, pages, err
	}
	skip := int(pages.First) - 1
	for _, g := range groups {
		for _, lag := range g.waiting {
			if skip >= lag.Waiting || len(rows) == len(shown) {
				skip -= lag.Waiting
				continue
			}
			more, err := h.waitingIn(r, g.group, lag, skip, len(shown)-len(rows))
			if err != nil {
				return nil, pages, err
			}
			rows, skip = append(rows, more...), 0
		}
	}
	return rows, pages, nil
}

func (h *handler) waitingIn(r *request, g *log.Group, lag log.Lag, skip, limit int) (rows []waitingRow, _ error) {
	p, err := h.partition(lag.Topic, lag.Partition)
	if err != nil {
		return nil, err
	}
	progress, err := g.Progress(p)
	if err != nil {
		return nil, err
	}
	start, _ := p.Bounds()
	retries := slices.DeleteFunc(progress.Retries, func(retry log.RetryState) bool { return retry.Offset < start })
	retries = retries[min(skip, len(retries)):]
	for _, retry := range retries[:min(limit, len(retries))] {
		row := waitingRow{RetryState: retry, Group: g.Name(), Topic: lag.Topic, Partition: lag.Partition}
		if !r.spent() {
			// The record's own page says why it cannot be read.
			if rec, err := p.Get(retry.Offset); err == nil {
				r.charge(rec)
				row.Key = new(excerptOf(rec.Key, rowBytes))
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}
