package statuspage

import (
	"errors"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// redriveGroup has finished the letters that [consumer.Redrive] has moved.
const redriveGroup = "furrow.redrive"

// letter is what a dead letter's headers say.
type letter struct {
	Topic, Partition, Offset, Group, Attempts, Error string
	Failed                                           time.Time
	Redriven                                         bool
}

// letterOf returns nil for a record that is not a dead letter.
func letterOf(rec log.Record) *letter {
	var l letter
	for _, h := range rec.Headers {
		switch h.Key {
		case consumer.HeaderTopic:
			l.Topic = name(string(h.Value))
		case consumer.HeaderPartition:
			l.Partition = name(string(h.Value))
		case consumer.HeaderOffset:
			l.Offset = name(string(h.Value))
		case consumer.HeaderGroup:
			l.Group = name(string(h.Value))
		case consumer.HeaderAttempts:
			l.Attempts = name(string(h.Value))
		case consumer.HeaderError:
			l.Error = name(string(h.Value))
		case consumer.HeaderFailed:
			l.Failed, _ = time.Parse(time.RFC3339Nano, string(h.Value)) // zero stands for unknown
		}
	}
	if l.Topic == "" {
		return nil
	}
	return new(l)
}

// deadTopics lists the topics whose newest record is a dead letter, since nothing else marks
// them. It looks in the first partition that has any record.
func (h *handler) deadTopics(r *request) (found listing, err error) {
	if _, err := h.store.Groups(); err != nil {
		return found, err // a closed store would seem to have none
	}
	topics := h.meter.storeFigures().Topics
	from, err := r.index("from", len(topics))
	if err != nil {
		return found, err
	}
	for i := from; i < len(topics); i++ {
		newest, err := h.newestIn(r, topics[i])
		if err != nil {
			found.Problems = append(found.Problems, err.Error())
		} else if newest.Letter != nil {
			found.Rows = append(found.Rows, newest)
		}
		if i+1 < len(topics) && (len(found.Rows)+len(found.Problems) >= pageRows || r.spent()) {
			found.Next, found.Unfinished = r.with("from", i+1), len(found.Rows) < pageRows
			break
		}
	}
	return found, nil
}

func (h *handler) newestIn(r *request, t topicFigures) (row, error) {
	for _, stats := range t.stats {
		if stats.Start == stats.End {
			continue
		}
		p, err := h.partition(t.Name, stats.Partition)
		if err != nil {
			return row{}, err
		}
		for rec, err := range p.Backward(log.Newest, log.ReadOptions{}) {
			r.charge(rec)
			return rowOf(t.Name, p, rec, rowBytes), err
		}
	}
	return row{}, nil
}

func (h *handler) partition(topic string, id int) (*log.Partition, error) {
	t, err := h.store.Topic(topic)
	if err != nil {
		return nil, err
	}
	return t.Partition(id)
}

type lettersPage struct {
	Topic string
	listing
}

func (h *handler) letters(r *request) (page lettersPage, err error) {
	t, err := h.store.Topic(r.query.Get("topic"))
	if err != nil {
		return page, err
	}
	w := &walk{request: r, topic: t, partitions: t.Partitions()}
	page.Topic = t.Name()
	page.listing, err = w.run()
	if err != nil {
		return page, err
	}
	return page, h.markRedriven(t, page.Rows)
}

func (h *handler) markRedriven(t *log.Topic, rows []row) error {
	g, err := h.store.Group(redriveGroup)
	if err != nil {
		return err
	}
	var done log.Progress
	for i, row := range rows {
		if i == 0 || row.Partition != rows[i-1].Partition {
			p, err := t.Partition(row.Partition)
			if err != nil {
				return err
			}
			done, err = g.Progress(p)
			if err != nil && !errors.Is(err, log.ErrNotFound) {
				return err
			}
		}
		if row.Letter != nil {
			row.Letter.Redriven = row.Offset < done.Offset ||
				slices.ContainsFunc(done.Finished, func(f log.OffsetRange) bool { return f.First <= row.Offset && row.Offset < f.Next })
		}
	}
	return nil
}
