package schedule

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/log"
)

// topicName is the name of the topic that holds the entries, and of the group whose offset
// says how much of that may be removed.
const topicName = "furrow.schedule"

var topicConfig = log.Config{
	KeyIndex: true, RetainUntilConsumed: true, NeverDrop: true,
	SegmentBytes: 8 << 20, IndexInterval: ownBatchBytes / 4, MaxAppendBytes: 256 << 20,
}

// Options says how to schedule. The zero Options is fine.
type Options struct {
	// Logger is warned of entries that cannot be delivered yet, and of a full store. The
	// default is the store's.
	Logger *slog.Logger
}

// Scheduler is a handle on a store's schedule. A store has one schedule, which all its
// Schedulers share. It is safe for concurrent use, and needs no closing.
type Scheduler struct {
	store  *log.Store
	logger *slog.Logger

	// Only tests change these.
	now        func() time.Time
	maxSleep   time.Duration // how long a step of the clock may go unnoticed
	maxTail    int64         // in offsets
	minGarbage int64
	maxBytes   int64 // of the store

	// adding is read-locked by Add. A keeper locks it so that the log is likely to hold still
	// for one commit, which is then cheaper. Nothing else rests on it.
	adding sync.RWMutex

	indexed    atomic.Int64 // the offset below which the log is thought to need no indexing
	addedBytes atomic.Int64 // since that was checked
	sawFull    atomic.Bool  // tells Run that room is wanted
}

// Open returns a handle on the store's schedule. It writes nothing, so it also works in a
// read-only store, for [Scheduler.Pending]. The schedule's topic is created by the first
// Add or Run.
func Open(s *log.Store, opts Options) (*Scheduler, error) {
	if s == nil {
		return nil, fmt.Errorf("schedule: %w: the store is nil", log.ErrInvalid)
	}
	sched := &Scheduler{
		store: s, logger: cmp.Or(opts.Logger, s.Options().Logger),
		now: time.Now, maxSleep: time.Second, maxTail: maxTailOffsets, minGarbage: minGarbage, maxBytes: s.Options().MaxBytes,
	}
	_, err := sched.partition()
	if err != nil && !errors.Is(err, log.ErrNotFound) {
		return nil, explain(err)
	}
	return sched, nil
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("schedule: %w", err)
}

// partition returns the log of entries, or ErrNotFound.
func (s *Scheduler) partition() (*log.Partition, error) {
	if s == nil || s.store == nil {
		return nil, fmt.Errorf("%w: the Scheduler is not from Open", log.ErrInvalid)
	}
	topic, err := s.store.Topic(topicName)
	if err != nil {
		return nil, err
	}
	if c := topic.Config(); !c.KeyIndex || c.Compact || c.Sync != log.SyncAlways || c.RetainAge != 0 || c.RetainBytes != 0 {
		return nil, fmt.Errorf("%w: topic %s must have KeyIndex and SyncAlways, and no Compact, RetainAge or RetainBytes", log.ErrInvalid, topicName)
	}
	return topic.Partition(0)
}

func (s *Scheduler) ensurePartition() (*log.Partition, error) {
	p, err := s.partition()
	if !errors.Is(err, log.ErrNotFound) {
		return p, err
	}
	topic, err := s.store.EnsureTopic(topicName, topicConfig)
	if err != nil {
		return nil, err
	}
	return topic.Partition(0)
}

// Add stores the entries, all or none, and is durable on return. It works with or without
// [Scheduler.Run], and keeps no reference to the entries. Together they must fit in
// [log.Options.MaxUpdateBytes]. One whose topic is missing is [log.ErrNotFound], and one
// that its topic would refuse gets that error now. One of more than a hundredth of
// [log.Options.MaxBytes] is [log.ErrTooLarge].
//
// Once Add has replaced an entry, the old one will not arrive, unless it has already. A
// recurring entry without At that is pending just as given stays as it is, so a program can
// add its recurring entries at every start, and lose no occurrence that was missed.
func (s *Scheduler) Add(entries ...Entry) error {
	p, items, err := s.prepare(entries)
	if err != nil || len(items) == 0 {
		return explain(err)
	}
	items, err = dropUnchanged(p, entries, items)
	if err != nil {
		return explain(err)
	}
	recs := s.encode(items)
	s.adding.RLock()
	err = s.store.Update(func(tx *log.Tx) error { return appendInBatches(tx, p, recs, ownBatchBytes) })
	s.adding.RUnlock()
	if errors.Is(err, log.ErrFull) {
		s.sawFull.Store(true)
	}
	if err == nil {
		s.indexIfBehind(p)
	}
	return explain(err)
}

// AddTx is [Scheduler.Add] as part of a transaction on the same store. It always replaces,
// even a recurring entry that is unchanged. If it fails, so does the transaction.
func (s *Scheduler) AddTx(tx *log.Tx, entries ...Entry) error {
	if tx == nil {
		return fmt.Errorf("schedule: %w: the transaction is nil", log.ErrInvalid)
	}
	p, items, err := s.prepare(entries)
	if err != nil {
		_ = tx.Append(nil) // this fails the transaction, should the caller go on with it
		return explain(err)
	}
	if len(items) == 0 {
		return nil
	}
	s.indexIfBehind(p)
	return explain(appendInBatches(tx, p, s.encode(items), ownBatchBytes))
}

// prepare checks the entries, and returns them with the log that is to hold them.
func (s *Scheduler) prepare(entries []Entry) (*log.Partition, []item, error) {
	_, err := s.partition()
	if err != nil && !errors.Is(err, log.ErrNotFound) {
		return nil, nil, err
	}
	if len(entries) == 0 {
		return nil, nil, nil
	}
	items, now, crons, targets := make([]item, len(entries)), s.now(), cronCache{}, newTargets(s.store)
	for i := range entries {
		items[i], err = newItem(&entries[i], now, crons)
		if err == nil {
			err = checkSize(&entries[i].Record, s.maxBytes)
		}
		if err == nil {
			_, err = targets.accepting(&items[i])
		}
		if err != nil {
			return nil, nil, fmt.Errorf("entry %d: %w", i, err)
		}
	}
	p, err := s.ensurePartition()
	return p, items, err
}

// dropUnchanged removes the recurring items without At that are pending already.
func dropUnchanged(p *log.Partition, entries []Entry, items []item) ([]item, error) {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.At.IsZero() }) {
		return items, nil
	}
	kept, written := items[:0], map[string]bool{}
	for i, it := range items {
		if entries[i].At.IsZero() && !written[it.id] {
			unchanged, err := isPending(p, it)
			if err != nil {
				return nil, err
			}
			if unchanged {
				continue
			}
		}
		kept, written[it.id] = append(kept, it), true
	}
	return kept, nil
}

// isPending reports whether the same item is stored, and due no later.
func isPending(p *log.Partition, it item) (bool, error) {
	rec, err := latestEntry(p, it.id)
	if errors.Is(err, log.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	stored, err := decodeItem(&rec)
	if err != nil || stored.due > it.due {
		return false, err
	}
	stored.ref, stored.due, stored.failures = it.ref, it.due, it.failures
	a, _ := stored.encode(nil)
	b, _ := it.encode(nil)
	return bytes.Equal(a.Value, b.Value), nil
}

// latestEntry returns the record of the pending entry with an ID, or ErrNotFound.
func latestEntry(p *log.Partition, id string) (log.Record, error) {
	rec, err := p.Latest([]byte(id))
	if err == nil && kindOf(&rec) != kindEntry {
		err = log.ErrNotFound
	}
	return rec, err
}

// encode returns the records of items that are being added.
func (s *Scheduler) encode(items []item) []log.Record {
	recs, size := encodeItems(items)
	s.addedBytes.Add(size)
	return recs
}

func (s *Scheduler) withoutAdds(do func() error) error {
	s.adding.Lock()
	defer s.adding.Unlock()
	return do()
}

func encodeItems(items []item) (recs []log.Record, size int64) {
	for i := range items {
		it := &items[i]
		size += sizeOf(&it.record) + int64(len(it.id)+len(it.topic)+len(it.cron))
	}
	recs, buf := make([]log.Record, len(items)), make([]byte, 0, size)
	for i := range items {
		recs[i], buf = items[i].encode(buf)
	}
	return recs, size
}

// indexIfBehind does the indexing if no Run does, so that the next need not read all that
// has been added. A failure loses nothing but that time.
func (s *Scheduler) indexIfBehind(p *log.Partition) {
	_, end := p.Bounds()
	indexed := s.indexed.Load()
	if indexed <= end && end-indexed < s.maxTail && s.addedBytes.Load() < maxTailBytes {
		return
	}
	s.indexed.Store(end)
	s.addedBytes.Store(0)
	k, err := s.newKeeper(p)
	if err == nil {
		defer k.claim.Release()
		err = k.catchUp()
		s.indexed.Store(k.index.tail.from)
	}
	if err != nil && !errors.Is(err, log.ErrConflict) {
		s.logger.Warn("cannot index the schedule", "error", err)
	}
}

// Cancel durably removes the pending entry with an ID. If it returns nil, the record will
// not arrive, or not again if it recurs. The error is [log.ErrNotFound] if there is no such
// entry, or it has been delivered. It works in a store that is too full for Add.
func (s *Scheduler) Cancel(id string) error {
	err := s.cancel(id)
	if errors.Is(err, log.ErrNotFound) {
		return fmt.Errorf("schedule: %w: no pending entry has the ID %q", log.ErrNotFound, id)
	}
	return explain(err)
}

func (s *Scheduler) cancel(id string) error {
	if id == "" {
		return fmt.Errorf("%w: the ID is empty", log.ErrInvalid)
	}
	if err := checkID(id); err != nil {
		return err
	}
	p, err := s.partition()
	if err != nil {
		return err
	}
	end := log.Record{Key: []byte(id)}
	for {
		rec, err := latestEntry(p, id)
		if err != nil {
			return err
		}
		_, err = p.AppendIfLatest(end.Key, rec.Offset, end)
		if errors.Is(err, log.ErrFull) {
			s.sawFull.Store(true)
			err = updateInSpareRoom(s.store, p, func(tx *log.Tx) error { return tx.AppendIfLatest(p, end.Key, rec.Offset, end) })
		}
		if !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}
