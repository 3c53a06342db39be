package partition

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// producerAge is how long after its last append a producer may be forgotten.
const producerAge = 7 * 24 * time.Hour

// producerBytes is about what a producer takes in the file.
const producerBytes = 128

// producers is where the sequences of a partition's idempotent producers stand.
// It is loaded at its first use, from its file and the batches after that, and
// saved before any of those batches is removed.
type producers struct {
	// mu is read-locked to append with a sequence, and write-locked to load or
	// cut. The append lock guards what byID holds.
	mu   sync.RWMutex
	byID map[int64]sidefile.Producer // nil until it is loaded

	saved    int64 // the file covers the batches below; guarded by changeMu once loaded
	snapshot int64 // see recovery.Plan
}

// observe takes in the log's next batch.
func (s *producers) observe(b batch.Batch, now int64) {
	if s.byID != nil {
		advance(s.byID, b, now)
	}
}

func advance(byID map[int64]sidefile.Producer, b batch.Batch, now int64) {
	from := b.Producer()
	if from.ID < 0 || from.Transactional || from.Sequence < 0 {
		return
	}
	known := byID[from.ID]
	// A batch has only the low 31 bits, so take the nearest number that has those.
	sequence := known.Sequence + int64((from.Sequence-int32(known.Sequence))<<1>>1)
	if sequence < 0 {
		sequence = int64(from.Sequence)
	}
	if sequence != known.Sequence { // as after a cut, or when Kafka has raised the producer's epoch
		clear(known.Recent[:])
	}
	count := b.NextOffset() - b.BaseOffset()
	copy(known.Recent[1:], known.Recent[:])
	known.Recent[0] = sidefile.Sequenced{Sequence: sequence, Offset: b.BaseOffset(), Count: int32(count)}
	byID[from.ID] = sidefile.Producer{ID: from.ID, Sequence: sequence + count, Used: now, Recent: known.Recent}
}

// AppendOnce appends recs, unless the producer has done so with this sequence.
func (p *Partition) AppendOnce(producer, sequence int64, recs []batch.Record) (first int64, err error) {
	settings := p.settings.Load()
	if err := p.admit(settings, recs); err != nil {
		return -1, err
	}
	if producer < 0 || producer >= FirstTransactionID || sequence < 0 || sequence >= FirstTransactionID {
		return -1, p.name(fmt.Errorf("%w: the producer is %d and the sequence %d, and each must be from 0 to below 2^62",
			logerr.ErrInvalid, producer, sequence))
	}
	r := borrowRequest()
	defer r.release()
	r.cond, r.now, r.sequenced, r.sequence = Condition{}, time.Now().UnixMilli(), true, sequence
	r.batch, err = settings.Encoding.Append(r.batch[:0], 0, r.now, recs...)
	if err != nil {
		return -1, p.name(err)
	}
	r.batch.SetProducer(batch.Producer{ID: producer, Sequence: int32(sequence & math.MaxInt32)})
	store := func() {
		first, err = -1, p.holdProducers()
		if err == nil {
			first, err = p.submit(settings, r)
			p.producers.mu.RUnlock()
		}
	}
	if settings.KeyIndex {
		p.keys.guarded(recs, -1, store)
	} else {
		store()
	}
	return first, err
}

// checkSequence finds an append that r repeats. It needs the append lock.
func (p *Partition) checkSequence(r *request) (first int64, stored bool, err error) {
	known := p.producers.byID[r.batch.ProducerID()]
	for _, recent := range known.Recent {
		if recent.Sequence == r.sequence && int(recent.Count) == r.batch.Count() {
			return recent.Offset, true, nil
		}
	}
	if r.sequence == known.Sequence || known.Loose && r.sequence < known.Sequence {
		return -1, false, nil
	}
	return -1, false, &logerr.SequenceError{
		Topic: p.dir.Topic, Partition: p.dir.Partition, Producer: r.batch.ProducerID(), Sequence: r.sequence, Next: known.Sequence,
	}
}

// holdProducers read-locks the producers, loaded.
func (p *Partition) holdProducers() error {
	s := &p.producers
	for s.mu.RLock(); s.byID == nil; s.mu.RLock() {
		s.mu.RUnlock()
		s.mu.Lock()
		err := p.loadProducers()
		s.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Partition) producersPath() string { return filepath.Join(p.dir.Path, sidefile.ProducersName) }

// loadProducers needs producers.mu write-locked.
func (p *Partition) loadProducers() error {
	s := &p.producers
	if s.byID != nil {
		return nil
	}
	_, marks := p.txns.asOf(0)
	stored, err := p.readProducers()
	if err != nil {
		return p.name(err)
	}
	byID, now := map[int64]sidefile.Producer{}, time.Now().UnixMilli()
	for _, known := range stored.All {
		byID[known.ID] = known
	}
	c := cursor{p: p, offset: max(stored.Next, p.start.Load())}
	if err := c.each(min(marks.SequencedBelow, p.end.Load()), true, func(b batch.Batch) { advance(byID, b, now) }); err != nil {
		return err
	}
	if len(byID) == 0 && stored.Next == 0 {
		p.txns.edit(func() { p.txns.marks.SequencedBelow = 0 }) // it was only assumed, and need not be searched again
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.byID, s.saved = byID, stored.Next
	return nil
}

// readProducers returns what the file says, or Kafka's snapshot if that is newer.
func (p *Partition) readProducers() (sidefile.Producers, error) {
	data, err := sidefile.ReadProducers(p.dir.FS, p.producersPath())
	stored, ok, failure := sidefile.ParseProducers(data)
	failure = cmp.Or(vfs.IgnoreMissing(err), failure)
	if failure != nil {
		return stored, fmt.Errorf("%s: %w", sidefile.ProducersName, failure)
	}
	if !ok || stored.Identity != p.ID() || stored.Next > p.end.Load() {
		stored = (sidefile.Producers{})
		if err == nil {
			p.dir.Logger.Warn("the file of producers is garbled, so only those with appends in the log are known", "file", p.producersPath())
		}
	}
	if at := p.producers.snapshot; at > stored.Next {
		data, err := sidefile.ReadSnapshot(p.dir.FS, p.dir.File(at, recovery.Snapshot))
		if all, _, ok := sidefile.ParseSnapshot(data); ok {
			stored = sidefile.Producers{Next: at, All: all}
		}
		return stored, vfs.IgnoreMissing(err)
	}
	return stored, nil
}

// keepProducers comes before any batch below an offset is removed. It needs changeMu.
func (p *Partition) keepProducers(below int64) error {
	if _, marks := p.txns.asOf(0); marks.SequencedBelow == 0 {
		return nil
	}
	if err := p.holdProducers(); err != nil {
		return err
	}
	defer p.producers.mu.RUnlock()
	return p.saveProducers(below)
}

// saveProducers makes the file cover the batches below an offset, at least. It
// needs changeMu, and producers.mu.
func (p *Partition) saveProducers(below int64) error {
	s, forgotten := &p.producers, time.Now().Add(-producerAge).UnixMilli()
	p.mu.Lock()
	_, marks := p.txns.asOf(0)
	if s.saved >= min(below, marks.SequencedBelow) || len(s.byID) == 0 && s.saved == 0 {
		p.mu.Unlock()
		return nil
	}
	maps.DeleteFunc(s.byID, func(_ int64, known sidefile.Producer) bool { return known.Used < forgotten })
	all, next := slices.Collect(maps.Values(s.byID)), p.next
	p.mu.Unlock()
	if err := p.syncTo(next); err != nil {
		return err
	}
	return p.writeProducers(all, next)
}

func (p *Partition) writeProducers(all []sidefile.Producer, next int64) error {
	slices.SortFunc(all, func(a, b sidefile.Producer) int { return cmp.Compare(a.ID, b.ID) })
	data := sidefile.Producers{Identity: p.ID(), Next: next, All: all}.Marshal()
	err := vfs.Replace(p.dir.FS, p.producersPath(), data)
	if err == nil {
		p.producers.saved = next
	}
	return p.name(err)
}

// closeProducers saves the next open some reading, no more.
func (p *Partition) closeProducers() {
	p.changeMu.Lock()
	defer p.changeMu.Unlock()
	p.producers.mu.Lock()
	defer p.producers.mu.Unlock()
	if p.producers.byID != nil && p.failure.Load() == nil {
		_ = p.saveProducers(none)
	}
}

// rewindProducers comes before the log, which is all on disk, is cut at next. Should
// the cut not happen, the batches from there on bring the sequences forward again.
// It needs all of the partition's locks, and the producers loaded if there are any.
func (p *Partition) rewindProducers(next int64) error {
	s := &p.producers
	if len(s.byID) == 0 && s.saved == 0 {
		s.byID = nil
		return nil
	}
	var all []sidefile.Producer
	for _, known := range s.byID {
		all = append(all, rewind(known, next))
	}
	s.byID, s.snapshot = nil, 0
	return p.writeProducers(all, min(next, p.next))
}

// rewind returns a producer as it was when the log ended at next.
func rewind(known sidefile.Producer, next int64) sidefile.Producer {
	for last := known.Recent[0]; last.Count > 0 && last.Offset+int64(last.Count) > next; last = known.Recent[0] {
		copy(known.Recent[:], known.Recent[1:])
		known.Recent[len(known.Recent)-1] = sidefile.Sequenced{}
		known.Sequence = last.Sequence + max(next-last.Offset, 0)
		known.Loose = known.Recent[0].Count == 0 && last.Offset > next
	}
	return known
}
