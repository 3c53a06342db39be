package writer

import (
	"fmt"
	"time"

	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
)

// ProducerAge is how long after its last append a producer may be forgotten.
const ProducerAge = 7 * 24 * time.Hour

// admitSequence reports whether an idempotent append is to be written. If not, it gives
// r its result.
func (a *appender) admitSequence(r *Request) bool {
	producer := r.Batch.ProducerID()
	if producer >= txn.FirstRemoteID {
		r.First, r.repeated, r.Err = a.sequences.AdmitRemote(r.Batch)
	} else {
		r.First, r.repeated = a.sequences.Repeats(producer, r.sequence, r.Batch.Count())
		if due, ok := a.sequences.Accepts(producer, r.sequence); !ok && !r.repeated {
			r.Err = &logerr.SequenceError{Topic: a.dir.Topic, Partition: a.dir.Partition, Producer: producer, Sequence: r.sequence, Next: due}
		}
	}
	if r.repeated || r.Err != nil {
		return false
	}
	if a.sequences.Knows(producer) {
		return true
	}
	if producer >= txn.FirstRemoteID && a.space.IsCrowded(a.dir.Path, a.sequences.Len()+1) {
		a.sequences.ForgetOlderRemote()
	}
	r.Err = a.admitProducer(r.Now)
	return r.Err == nil
}

// admitProducer makes sure that one more producer can be saved, which comes before any
// segment can be deleted.
func (a *appender) admitProducer(now int64) error {
	const expireEvery = 60_000 // milliseconds; it goes through all of them
	err := a.space.AdmitProducers(a.dir.Path, a.sequences.Len()+1)
	if err != nil && now-a.expiredAt >= expireEvery {
		a.expiredAt = now
		a.sequences.Expire(now - ProducerAge.Milliseconds())
		err = a.space.AdmitProducers(a.dir.Path, a.sequences.Len()+1)
	}
	if err != nil {
		return a.dir.Name(fmt.Errorf("a new producer: %w", err))
	}
	return nil
}

// SetSequences has the writer keep a table up to date that covers the log so far. No
// idempotent append may be under way.
func (w *Writer) SetSequences(s *txn.Sequences) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log.sequences = s
}

// WithSequences calls use with that table and the offset up to which it covers the log,
// while appends wait.
func (w *Writer) WithSequences(use func(s *txn.Sequences, next int64)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use(w.log.sequences, w.log.next)
}
