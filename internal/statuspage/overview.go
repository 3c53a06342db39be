package statuspage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/furrow/furrow/log"
)

type overviewPage struct {
	Store                  storeFigures
	Topics                 []topicFigures
	Groups                 []groupFigures
	TopicPager, GroupPager pager
	Filter                 string
	Toggle                 string // the link that stops or starts the reloading

	reload int
}

func (h *handler) overview(r *request) (o overviewPage, err error) {
	groups, err := h.store.Groups()
	if err != nil {
		return o, err
	}
	o.Store, o.Filter = h.meter.storeFigures(), r.query.Get("name")
	topics := slices.DeleteFunc(slices.Clone(o.Store.Topics), func(t topicFigures) bool { return !strings.Contains(t.Name, o.Filter) })
	topics, o.TopicPager, err = pageOf(r, "topics", topics)
	if err != nil {
		return o, err
	}
	groups = slices.DeleteFunc(groups, func(g *log.Group) bool { return !strings.Contains(g.Name(), o.Filter) })
	groups, o.GroupPager, err = pageOf(r, "groups", groups)
	if err != nil {
		return o, err
	}
	o.Topics, o.Groups = h.meter.withRates(topics), h.meter.groupFigures(r, groups)

	switch {
	case r.has("still"):
		o.Toggle = r.with("still", "")
	case len(o.Topics) > 0 && o.Topics[0].Rate.Points == "":
		o.Toggle, o.reload = r.with("still", 1), 2 // a plot needs a second sample
	default:
		o.Toggle, o.reload = r.with("still", 1), 5
	}
	return o, nil
}

type topicPage struct {
	Search     searchForm
	Figures    topicFigures
	Config     log.Config
	Partitions []log.PartitionStats
	Pager      pager
}

func (h *handler) topic(r *request) (page topicPage, err error) {
	t, err := h.store.Topic(r.query.Get("topic"))
	if err != nil {
		return page, err
	}
	page.Search, page.Config = searchForm{Topic: t.Name()}, t.Config()
	topics := h.meter.storeFigures().Topics
	if i := slices.IndexFunc(topics, func(f topicFigures) bool { return f.Name == t.Name() }); i >= 0 {
		page.Figures = topics[i]
	}
	page.Partitions, page.Pager, err = pageOf(r, "from", page.Figures.stats)
	return page, err
}

type groupPage struct {
	Figures groupFigures
	Lags    []log.Lag
	Pager   pager
}

func (h *handler) group(r *request) (page groupPage, err error) {
	g, err := h.storedGroup(r.query.Get("group"))
	if err != nil {
		return page, err
	}
	lags, err := g.Lag()
	if err != nil {
		return page, err
	}
	page.Figures = sumLags(lags, nil)
	page.Figures.Name = g.Name()
	page.Lags, page.Pager, err = pageOf(r, "from", lags)
	return page, err
}

// storedGroup is [log.Store.Group], except that a mistyped name makes no new group.
func (h *handler) storedGroup(name string) (*log.Group, error) {
	groups, err := h.store.Groups()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(groups, func(g *log.Group) bool { return g.Name() == name })
	if i < 0 {
		return nil, fmt.Errorf("group %q: %w", name, log.ErrNotFound)
	}
	return groups[i], nil
}
