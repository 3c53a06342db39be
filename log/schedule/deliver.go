package schedule

import (
	"time"

	"github.com/furrow/furrow/log"
)

// An entry that its topic refuses is tried again after a pause, which doubles each time.
const (
	minRetryPause = 100 * time.Millisecond
	maxRetryPause = 5 * time.Minute
)

// delivery works out what to write for a batch of entries that are due.
type delivery struct {
	now     int64
	targets targets
	crons   cronCache
	failing map[*log.Partition]error

	outputs map[*log.Partition]*output
	again   []item       // recurring and postponed entries
	ends    []log.Record // of the others that have an ID

	refusals map[string]refusal // by topic
}

// output is the records for one partition.
type output struct {
	err      error // why it takes none
	maxBytes int64
	recs     []log.Record
}

type refusal struct {
	entries int
	cause   error
}

func newDelivery(store *log.Store, now int64, failing map[*log.Partition]error) *delivery {
	return &delivery{
		now: now, targets: newTargets(store), crons: cronCache{}, failing: failing,
		outputs: map[*log.Partition]*output{}, refusals: map[string]refusal{},
	}
}

// add delivers an item, or else postpones it.
func (d *delivery) add(it item) {
	deliver, next := true, never
	if it.cron != "" {
		r, err := d.crons.parse(it.cron) // this machine may lack the zone
		if err != nil {
			d.postpone(it, err)
			return
		}
		deliver, next = r.occur(&it, d.now)
	}
	if deliver {
		if err := d.send(&it); err != nil {
			d.postpone(it, err)
			return
		}
	}
	if next != never {
		it.setDue(next)
		d.again = append(d.again, it)
	} else if it.id != "" {
		d.ends = append(d.ends, log.Record{Key: []byte(it.id), Value: []byte{kindDelivered}})
	}
}

func (d *delivery) send(it *item) error {
	const maxOutputBatch = 256 << 10
	t, err := d.targets.accepting(it)
	if err != nil {
		return err
	}
	p := t.topic.PartitionFor(it.record.Key)
	out := d.outputs[p]
	if out == nil {
		out = &output{maxBytes: int64(min(t.config.MaxAppendBytes, maxOutputBatch))}
		out.err = d.failing[p]
		if out.err == nil {
			_, out.err = p.Append() // stores nothing, and fails if the partition has
		}
		d.outputs[p] = out
	}
	if out.err != nil {
		return out.err
	}
	rec := it.record
	if it.cron != "" && rec.Time.IsZero() {
		rec.Time = time.Unix(0, it.due)
	}
	out.recs = append(out.recs, rec)
	return nil
}

func (d *delivery) postpone(it item, cause error) {
	const maxDoublings = 20
	it.at = d.now + int64(min(minRetryPause<<min(it.failures, maxDoublings), maxRetryPause))
	it.failures++
	d.again = append(d.again, it)
	d.refusals[it.topic] = refusal{d.refusals[it.topic].entries + 1, cause}
}

// isAwaited reports whether nothing is postponed, and the records all go to partitions that are
// empty, but for the marker of a transaction.
func (d *delivery) isAwaited() bool {
	for p := range d.outputs {
		if start, end := p.Bounds(); end-start > 1 {
			return false
		}
	}
	return len(d.refusals) == 0
}

// written returns the records for the schedule's own topic.
func (d *delivery) written() []log.Record {
	recs, _ := encodeItems(d.again)
	return append(recs, d.ends...)
}

func (d *delivery) appendOutputs(tx *log.Tx) error {
	for p, out := range d.outputs {
		if err := appendInBatches(tx, p, out.recs, out.maxBytes); err != nil {
			return err
		}
	}
	return nil
}
