package statuspage

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/furrow/furrow/log"
)

// searchForm is the search as it was typed.
type searchForm struct {
	Topic, Partition, Offset, Time, Key string
	Hex                                 bool
}

type recordsPage struct {
	Search searchForm
	Order  string
	listing
}

// searchByKey returns the link to a key's records, in hex if a text field would change the key.
func searchByKey(topic string, key []byte) string {
	if e := excerptOf(key, fullBytes); e.Quoted || strings.ContainsAny(e.Text, "\n\t") {
		return link("records", "topic", topic, "key", hex.EncodeToString(key), "hex", 1)
	}
	return link("records", "topic", topic, "key", string(key))
}

func (h *handler) records(r *request) (page recordsPage, err error) {
	t, err := h.store.Topic(r.query.Get("topic"))
	if err != nil {
		return page, err
	}
	get := r.query.Get
	page.Search = searchForm{t.Name(), get("partition"), get("offset"), get("time"), get("key"), r.has("hex")}
	w := &walk{request: r, topic: t, partitions: t.Partitions()}
	if r.has("partition") || r.has("offset") {
		p, err := r.partitionIn(t)
		if err != nil {
			return page, err
		}
		w.partitions = []*log.Partition{p}
	}
	w.oneEach = len(w.partitions) > 1 && !r.has("key")

	switch {
	case r.has("offset") && r.has("time"), r.has("key") && (r.has("offset") || r.has("time")):
		err = fmt.Errorf("%w: search by one of offset, time and key", log.ErrInvalid)
	case r.has("key"):
		page.Order = "With this key, newest first in each partition."
		err = w.byKey(page.Search)
	case r.has("offset"):
		page.Order = "From this offset on."
		err = w.byOffset()
	case r.has("time") && w.oneEach:
		page.Order = "The first in each partition from this time on."
		err = w.byTime(page.Search.Time)
	case r.has("time"):
		page.Order = "From this time on."
		err = w.byTime(page.Search.Time)
	case w.oneEach:
		page.Order = "The newest in each partition."
	default:
		page.Order = "Newest first."
	}
	if err != nil {
		return page, err
	}
	page.listing, err = w.run()
	return page, err
}

// byKey begins with the partition to which the key is routed. It may be in others too, as
// after partitions were added.
func (w *walk) byKey(form searchForm) (err error) {
	w.key = []byte(form.Key)
	if form.Hex {
		w.key, err = hex.DecodeString(strings.Join(strings.Fields(form.Key), ""))
	}
	if err != nil {
		return fmt.Errorf("%w: the key is not hex: %w", log.ErrInvalid, err)
	}
	if i := slices.Index(w.partitions, w.topic.PartitionFor(w.key)); i > 0 {
		w.partitions = slices.Concat(w.partitions[i:], w.partitions[:i])
	}
	return nil
}

func (w *walk) byOffset() error {
	offset, err := w.number("offset", 0)
	if err != nil {
		return err
	}
	w.first = func(p *log.Partition) (int64, error) {
		start, end := p.Bounds()
		if offset < start || offset > end {
			return 0, &log.RangeError{Topic: w.topic.Name(), Partition: p.ID(), Offset: offset, Start: start, End: end}
		}
		return offset, nil
	}
	return nil
}

func (w *walk) byTime(text string) error {
	at, err := parseTime(strings.TrimSpace(text), w.now())
	w.first = func(p *log.Partition) (int64, error) {
		offset, err := p.OffsetAt(at)
		if errors.Is(err, log.ErrNotFound) {
			return log.Newest, nil
		}
		return offset, err
	}
	return err
}

// parseTime takes a time without a zone for UTC, in which the page shows all times.
func parseTime(text string, now time.Time) (time.Time, error) {
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%w: %q is neither a time such as 2026-01-31 14:30 nor an age such as 15m", log.ErrInvalid, text)
}
