package schedule

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/log"
)

// targets looks up the topics of one batch of entries, each once.
type targets struct {
	store  *log.Store
	byName map[string]*target
}

// target is a topic that entries are for.
type target struct {
	err    error // why it takes no records
	topic  *log.Topic
	config log.Config
	sample *log.Partition
}

func newTargets(store *log.Store) targets { return targets{store, map[string]*target{}} }

func (ts targets) lookUp(name string) *target {
	if name == topicName {
		return &target{err: fmt.Errorf("%w: topic %s is the schedule's own", log.ErrInvalid, name)}
	}
	topic, err := ts.store.Topic(name)
	if err != nil {
		return &target{err: err}
	}
	t := &target{topic: topic, config: topic.Config().WithDefaults(), sample: topic.PartitionFor([]byte{})}
	if t.sample == nil {
		t.err = fmt.Errorf("%w: the number of partitions of topic %s is unknown", log.ErrInvalid, name)
	}
	return t
}

// batchHeaderBytes is what an append takes besides its records.
const batchHeaderBytes = 61

var errTrial = errors.New("only a trial")

// accepting returns an item's target, or why that would refuse the record.
func (ts targets) accepting(it *item) (*target, error) {
	t := ts.byName[it.topic]
	if t == nil {
		t = ts.lookUp(it.topic)
		ts.byName[it.topic] = t
	}
	if t.err != nil {
		return nil, t.err
	}
	rec := &it.record
	isPlain := len(rec.Headers) == 0 && rec.Time.IsZero() && (rec.Key != nil || !t.config.Compact)
	if isPlain && batchHeaderBytes+sizeOf(rec) <= int64(t.config.MaxAppendBytes) {
		return t, nil
	}
	// The log has the last word on any other, in a transaction that is not committed.
	err := ts.store.Update(func(tx *log.Tx) error {
		if err := tx.Append(t.sample, *rec); err != nil {
			return err
		}
		return errTrial
	})
	if !errors.Is(err, errTrial) {
		return nil, err
	}
	return t, nil
}

// appendInBatches appends recs in batches of at most maxBytes, or of one record.
func appendInBatches(tx *log.Tx, p *log.Partition, recs []log.Record, maxBytes int64) error {
	for len(recs) > 0 {
		n, size := 1, batchHeaderBytes+sizeOf(&recs[0])
		for ; n < len(recs); n++ {
			size += sizeOf(&recs[n])
			if size > maxBytes {
				break
			}
		}
		if err := tx.Append(p, recs[:n]...); err != nil {
			return err
		}
		recs = recs[n:]
	}
	return nil
}
