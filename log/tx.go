package log

import (
	"cmp"
	"fmt"
	"math"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/engine/writer"
)

// Tx gathers, in memory, what [Store.Update] commits. Nothing is stored, and no
// condition is checked, until the function returns. Once one of its methods has
// failed, the Update fails too. It is not safe for concurrent use.
type Tx struct {
	store *Store
	txn   state.Txn
	room  int   // bytes left
	err   error // the first failure

	committed bool
}

var errTxEnded = fmt.Errorf("%w: the transaction has ended", ErrClosed)

// Update commits everything that fn did with its [Tx], on any partitions, or
// nothing. It is durable on return in every sync mode, and concurrent Updates share
// their syncs. No lock is held while fn runs. If fn fails, nothing is stored, and
// Update returns its error.
//
// In each partition the records get consecutive offsets, and a marker that no reader
// sees takes one more. A condition that does not hold stores nothing at all. After
// [ErrFailed], the transaction may or may not be there, whole, once the store is
// reopened; after any other error it is not.
func (s *Store) Update(fn func(*Tx) error) error {
	if fn == nil {
		return fmt.Errorf("update: %w: the function is nil", ErrInvalid)
	}
	if err := s.inner.Commits.Usable(); err != nil {
		return fmt.Errorf("update: %w", err)
	}
	tx := &Tx{store: s, room: cmp.Or(s.options.MaxUpdateBytes, 64<<20)}
	defer func() { tx.err = errTxEnded }()
	if err := fn(tx); err != nil {
		return err
	}
	if tx.err != nil || len(tx.txn.Writes)+len(tx.txn.Moves) == 0 {
		return tx.err
	}
	err := s.inner.Commits.Commit(&tx.txn)
	tx.committed = err == nil
	return err
}

// Positions returns where the records went: for each of the transaction's appends, in
// the order of the calls, the position of its first record, which the others follow. An
// append of no records has the offset [NoRecord]. Offsets are given at the commit, so
// keep the Tx and ask once [Store.Update] has succeeded. Until then, and after a
// failure, it returns nil.
func (tx *Tx) Positions() []Position {
	if !tx.committed {
		return nil
	}
	positions := make([]Position, len(tx.txn.Writes))
	for i, w := range tx.txn.Writes {
		positions[i] = Position{Partition: w.To.Dir().Partition, Offset: NoRecord}
		if w.Count() > 0 {
			positions[i].Offset = w.First()
		}
	}
	return positions
}

// Append is [Partition.Append] as part of the transaction. It copies recs.
func (tx *Tx) Append(p *Partition, recs ...Record) error {
	_, err := tx.write(p, writer.Condition{}, recs, false)
	return err
}

// AppendAt is [Partition.AppendAt] as part of the transaction, whose earlier
// appends to p count towards next. It is Update that returns the [*ConflictError].
func (tx *Tx) AppendAt(p *Partition, next int64, recs ...Record) error {
	_, err := tx.write(p, writer.Condition{Set: true, Next: next}, recs, false)
	return err
}

// AppendIfLatest is [Partition.AppendIfLatest] as part of the transaction, whose
// own appends do not count. It is Update that returns the [*ConflictError].
func (tx *Tx) AppendIfLatest(p *Partition, key []byte, latest int64, recs ...Record) error {
	w, err := tx.write(p, writer.Condition{}, recs, false)
	if err != nil {
		return err
	}
	return tx.take(len(key), w.IfLatest(key, latest))
}

// Consume marks offsets as finished for a claim's group, with the transaction. If
// the last of them is finished already, Update fails with [ErrConflict], so a record
// cannot take effect twice. In a handler, use the message's Commit method instead.
func (tx *Tx) Consume(c *Claim, done OffsetRange) error {
	if c == nil || c.group == nil || c.group.store != tx.store || done.First < 0 || done.First >= done.Next {
		return tx.take(0, fmt.Errorf("%w: Consume needs a claim in this store, and at least one offset", ErrInvalid))
	}
	move := state.Move{Claim: c.held, Progress: state.Progress{Finished: []state.Range{state.Range(done)}}, How: state.Once}
	err := tx.take(callBytes, nil)
	if err == nil {
		tx.txn.Moves = append(tx.txn.Moves, move)
	}
	return err
}

// callBytes is about what a call on a Tx costs besides its records.
const callBytes = 256

func (tx *Tx) write(p *Partition, cond writer.Condition, recs []Record, unlimited bool) (w *partition.Write, err error) {
	if err := tx.take(0, tx.store.owns(p)); err != nil {
		return nil, err
	}
	err = p.inner.Change(func(to *partition.Writable) (err error) {
		w, err = to.NewWrite(cond, recs, unlimited)
		return err
	})
	if err != nil {
		return nil, tx.take(0, err)
	}
	if err := tx.take(callBytes+w.Size(), nil); err != nil {
		return nil, err
	}
	tx.txn.Writes = append(tx.txn.Writes, w)
	return w, nil
}

// AppendUnlimited is [Tx.Append] for one record that must not be refused for its size,
// such as a dead letter. Only the format's limit of 256 MiB applies to it, and not the
// topic's MaxAppendBytes. It also lifts MaxUpdateBytes for the transaction.
func (tx *Tx) AppendUnlimited(p *Partition, rec Record) error {
	tx.room = math.MaxInt
	_, err := tx.write(p, writer.Condition{}, []Record{rec}, true)
	return err
}

// take counts bytes against the limit, and keeps the first error.
func (tx *Tx) take(bytes int, err error) error {
	tx.room -= bytes
	if tx.room < 0 && err == nil {
		err = fmt.Errorf("%w: the transaction is %d bytes over MaxUpdateBytes", ErrTooLarge, -tx.room)
	}
	tx.err = cmp.Or(tx.err, err)
	return tx.err
}

// OpenTransaction is one that Kafka, or a mirror's source, has begun and not ended.
type OpenTransaction struct {
	Producer int64
	First    int64 // the offset of its first record
}

// OpenTransactions returns the transactions at which committed reads, retention and
// compaction stop, oldest first. The store's own never stay open, except that a
// read-only store may see one in the moment of its commit.
func (p *Partition) OpenTransactions() []OpenTransaction {
	var all []OpenTransaction
	for _, open := range p.engine.OpenTransactions() {
		all = append(all, OpenTransaction{open.Producer.ID, open.First})
	}
	return all
}

// AbortTransaction durably aborts a producer's open transaction, in this partition
// alone, or fails with [ErrNotFound]. Kafka may have committed it in others.
func (p *Partition) AbortTransaction(producer int64) error { return p.inner.AbortTransaction(producer) }
