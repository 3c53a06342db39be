package writer

import (
	"fmt"
	"math"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// What goes through the journal is written twice, so more than this is synced in place.
const (
	maxEntryBytes = 32 << 10
	maxFlushBytes = 128 << 10 // of one partition
)

// journaled is how far a log has been added to the journal.
type journaled struct {
	end   sidefile.Point
	flush journal.Flush // that makes it durable

	flushEntries, flushBytes int64 // what the log has in that flush
}

// covered returns the point up to which the log is on disk, or in the journal.
func (a *appender) covered() sidefile.Point {
	point := a.owner.checkpoint.point
	if a.journaled.end.Offset > point.Offset {
		return a.journaled.end
	}
	return point
}

// mayJournal reports whether the journal is the way to make the log durable as far as a
// position of the active segment. The segment's name and all before it must be on disk.
func (a *appender) mayJournal(position int64) bool {
	if a.env.Journal == nil || a.owner.checkpoint.point.Segment != a.active.Base || a.gate.failed() != nil {
		return false
	}
	size := position - a.covered().Position
	return size <= maxEntryBytes && (size+a.journaled.flushBytes <= maxFlushBytes || a.env.Journal.Synced(a.journaled.flush))
}

// journalTail adds what the journal lacks of the log, if it may. Last is the last bytes
// that were written, or nil.
func (a *appender) journalTail(last []byte) {
	if a.file == nil || !a.mayJournal(a.file.Size()) {
		return
	}
	from := a.covered()
	if size := a.file.Size() - from.Position; size != int64(len(last)) {
		last = a.readBack(from, size)
	}
	if len(last) > 0 {
		a.addEntry(from.Position, last, a.next)
	}
}

// readBack returns batches that were written without the journal, or nil if they are not
// intact. The sync of the segment then says why.
func (a *appender) readBack(from sidefile.Point, size int64) []byte {
	scan := segment.Scanner{ReadSize: int(size)}
	scan.Reset(a.active, segment.Span{Position: from.Position, End: from.Position + size, Offset: from.Offset, GapsBelow: math.MaxInt64})
	batches := make([]byte, 0, size)
	for int64(len(batches)) < size {
		b, err := scan.Next()
		if err != nil {
			return nil
		}
		batches = append(batches, b...)
	}
	return batches
}

// addEntry reports whether the journal has taken batches that end before offset next.
func (a *appender) addEntry(position int64, batches []byte, next int64) bool {
	entry := journal.Entry{Truncations: a.truncations.Load(), Segment: a.active.Base, Position: position, Bytes: batches}
	flush, ok := a.env.Journal.Add(&a.owner.member, entry)
	if !ok {
		return false
	}
	if flush != a.journaled.flush {
		a.journaled = journaled{flush: flush}
	}
	a.journaled.end = sidefile.Point{Offset: next, Segment: entry.Segment, Position: entry.End()}
	a.journaled.flushEntries++
	a.journaled.flushBytes += int64(len(batches))
	return true
}

// checkpointJournal syncs the segments as far as they have been added to the journal.
func (w *Writer) checkpointJournal() error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	var behind bool
	w.locked(func() { behind = w.log.covered() != w.checkpoint.point })
	if !behind {
		return nil
	}
	return w.sync(true)
}

// ClearJournal durably removes the journal's copies of all appends so far, those to the
// other partitions of the disk too. It fails if one that has failed needs its copies.
func (w *Writer) ClearJournal() error {
	if w.env.Journal == nil {
		return nil
	}
	return w.env.Journal.Clear()
}

// showJournaled moves the durable offset after a flush of the journal.
func (w *Writer) showJournaled(p Pending) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.gate.failed(); err != nil {
		return err
	}
	reach := p.reach
	if latest := w.log.journaled; w.env.Journal.Synced(latest.flush) {
		reach = latest.end.Offset // for the others who waited
	} else if p.truncations != w.truncations.Load() {
		return nil // the truncation has synced all that it kept
	}
	if reach > w.view.Durable() {
		w.view.SetDurable(reach)
		w.syncs.add(w.env.Journal.SyncTime())
	}
	return nil
}

// AppendAfter appends recs durably, with the same sync as some earlier appends, so that no
// crash keeps recs without those. It reports false, and changes nothing, unless one journal
// can take them all. If the journal fails, it takes the others' locks while it holds w's,
// which is why it needs the turn.
//
// The batch goes to the segment only after the sync, or else the kernel might write it
// back first.
func (w *Writer) AppendAfter(_ txn.Turn, earlier []Pending, recs []batch.Record) (bool, error) {
	for _, p := range earlier {
		if p.IsDone() || p.flush == 0 || p.w.env.Journal != w.env.Journal {
			return false, nil
		}
	}
	var (
		taken, synced bool
		next          int64
		err           error
	)
	w.locked(func() {
		taken, synced, err = w.log.appendAfter(earlier, recs)
		next = w.log.next
	})
	if !taken || err != nil {
		return taken, err
	}
	if !synced {
		return true, w.syncInPlace(next)
	}
	w.view.Wake()
	for _, p := range earlier {
		_ = p.Wait() // a partition that has failed since has its appends in the journal
	}
	return true, nil
}

func (a *appender) appendAfter(earlier []Pending, recs []batch.Record) (taken, synced bool, err error) {
	b, now, ok := a.journalAhead(recs)
	if !ok {
		return false, false, nil
	}
	// From here on a crash may keep the batch, so its place in the segment is taken.
	synced = a.env.Journal.Wait(a.journaled.flush)
	for i := 0; i < len(earlier) && !synced; i++ {
		if err := earlier[i].Wait(); err != nil {
			return true, false, a.gate.fail(fmt.Errorf("the journal could not be written, and then: %w", err))
		}
	}
	if err := a.gate.failed(); err != nil {
		return true, false, err
	}
	position := a.file.Size()
	if err := a.file.Write(b, space.Essential); err != nil {
		return true, false, a.gate.fail(err)
	}
	a.written(position, b, now)
	if synced {
		a.owner.syncs.add(a.env.Journal.SyncTime())
		a.view.SetDurable(a.next)
	}
	return true, synced, nil
}

// journalAhead adds a batch to the journal that is not in the segment yet. It does so only
// if the segment has the space set aside.
func (a *appender) journalAhead(recs []batch.Record) (b batch.Batch, now int64, ok bool) {
	size := sizeBound(recs)
	if a.gate.check() != nil || size > tail.MaxMappedBytes || !a.fits(0, size, a.next+int64(len(recs))) {
		return nil, 0, false
	}
	now = a.clock.now()
	b, err := a.Encoding().Append(a.scratch[:0], a.next, now, recs...)
	a.scratch = b
	if err != nil || !a.file.HasReserved(len(b)) || a.checkFiles() != nil {
		return nil, 0, false
	}
	position := a.file.Size()
	if a.covered().Offset != a.next || !a.mayJournal(position+int64(len(b))) {
		return nil, 0, false
	}
	return b, now, a.addEntry(position, b, b.NextOffset())
}
