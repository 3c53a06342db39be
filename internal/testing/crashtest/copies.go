package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// appendOnceOnly makes an idempotent append, each under a producer of its own, or
// repeats an earlier one.
func (h *history) appendOnceOnly(t target) error {
	if n := len(t.model.sequenced); n > 0 && h.rng.IntN(2) == 0 {
		r := t.model.sequenced[h.rng.IntN(n)]
		if r.remembered(moment{from: h.ledger.now(), to: h.ledger.now()}) {
			h.logf("AppendOnce of record %d again", r.id)
			return h.tolerate(repeat(t.actual, r))
		}
	}
	entries, recs := h.ledger.newRecords(t.model, h.rng, t.topic.config().Sync == log.SyncAlways)
	first, err := t.actual.AppendOnce(int64(entries[0].id), 0, recs...)
	h.logf("AppendOnce to %v: records %d to %d at %d", t, entries[0].id, entries[len(entries)-1].id, first)
	h.ledger.appended(entries, first, err)
	h.ledger.note(func(tick) { t.model.sequenced = append(t.model.sequenced, entries[0]) })
	return h.tolerate(err)
}

// remembered reports whether the append that r begins must count as stored, whether
// or not retention or compaction has removed it since.
func (r *record) remembered(m moment) bool {
	stored := r.durable.before(m.from) || r.acked.before(m.from) && !m.power && r.gone == 0
	return stored && !r.vanished && len(r.partition.damaged) == 0 && !slices.ContainsFunc(r.mates, func(r *record) bool { return r.truncated != 0 })
}

func repeat(p *log.Partition, r *record) error {
	var recs []log.Record
	for _, mate := range r.mates {
		recs = append(recs, mate.Record)
	}
	first, err := p.AppendOnce(int64(r.id), 0, recs...)
	if err == nil && first != r.Offset {
		err = fmt.Errorf("%w: the repeat of record %d, from offset %d, went to %d", log.ErrCorrupt, r.id, r.Offset, first)
	}
	return err
}

// checkRepeats repeats the idempotent appends on a store that has been recovered.
func (l *ledger) checkRepeats(store *log.Store, all contents, m moment) error {
	for name, found := range all {
		actual, err := store.Topic(name)
		for i := 0; i < len(found.partitions) && err == nil; i++ {
			for _, r := range l.find(name, found).partitions[i].sequenced {
				if err == nil && r.remembered(m) {
					err = repeat(actual.Partitions()[i], r)
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mirror appends batches as another store would send them, perhaps after a gap, and
// then the same again.
func (h *history) mirror(t target) error {
	next, err := t.actual.AppendBatches(new(bytes.Buffer))
	if err != nil {
		return h.tolerate(err)
	}
	config := t.topic.config()
	if config.Compact && next > 0 {
		next += h.rng.Int64N(3)
	}
	entries, recs := h.ledger.newRecords(t.model, h.rng, config.Sync == log.SyncAlways)
	encoding := batch.Encoding{LeaderEpoch: int32(h.ledger.now())}
	stream, err := encoding.Append(nil, next, 0, recs...)
	if err != nil {
		return err
	}
	h.logf("AppendBatches to %v: records %d to %d at %d", t, entries[0].id, entries[len(entries)-1].id, next)
	_, err = t.actual.AppendBatches(bytes.NewReader(slices.Clone(stream)))
	h.ledger.appended(entries, next, err)
	if h.fromKafka && errors.Is(err, log.ErrConflict) && strings.Contains(err.Error(), "promoted") {
		h.logf("\treturns %v", err)
		return nil // epochs cannot fence in a broker's partition, so an append between two mirrorings does
	}
	if err == nil {
		_, err = t.actual.AppendBatches(bytes.NewReader(stream))
	}
	return h.tolerate(err)
}
