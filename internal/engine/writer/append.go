package writer

import (
	"fmt"

	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/segment/batch"
)

// Append stores recs as one batch, as the sync mode demands, and returns the first one's
// offset. Without records it returns the next offset.
func (w *Writer) Append(cond Condition, recs []batch.Record) (int64, error) {
	if len(recs) == 0 {
		return w.appendNothing(cond)
	}
	settings, size := w.settings.Get(), sizeBound(recs)
	if settings.Sync != config.SyncAlways && settings.Compression == batch.Uncompressed && size <= tail.MaxMappedBytes {
		return w.appendSmall(cond, recs, size)
	}
	// Encoding and compressing here goes on beside other appenders.
	r, err := w.NewRequest(cond, recs)
	if err != nil {
		return -1, err
	}
	return w.Submit(r)
}

// sizeBound returns no less than the size of the uncompressed batch, if that is small
// enough for the mapping, and otherwise any size that is not.
func sizeBound(recs []batch.Record) int {
	const perRecord, perHeader = 26, 6 // the most that the varints of a small batch take
	size := batch.HeaderSize
	for i := 0; i < len(recs) && size <= tail.MaxMappedBytes; i++ {
		r := &recs[i]
		size += perRecord + min(len(r.Key), tail.MaxMappedBytes) + min(len(r.Value), tail.MaxMappedBytes)
		for j := 0; j < len(r.Headers) && size <= tail.MaxMappedBytes; j++ {
			size += perHeader + min(len(r.Headers[j].Key), tail.MaxMappedBytes) + min(len(r.Headers[j].Value), tail.MaxMappedBytes)
		}
	}
	return size
}

// SizeHint returns a capacity that spares a small batch from growing while it is encoded.
func SizeHint(recs []batch.Record) int {
	if size := sizeBound(recs); size <= tail.MaxMappedBytes {
		return size
	}
	return 0
}

func (w *Writer) appendNothing(cond Condition) (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.gate.check(); err != nil {
		return -1, err
	}
	if err := w.CheckCondition(cond, w.log.next, 0); err != nil {
		return -1, err
	}
	return w.log.next, nil
}

// appendSmall encodes under the lock, straight into the file's mapping if there is one.
func (w *Writer) appendSmall(cond Condition, recs []batch.Record, size int) (first int64, err error) {
	var behind bool
	w.write(func(log *appender) {
		first, err = log.appendSmall(cond, recs, size)
		behind = log.isBehind()
	})
	w.afterUnsynced(behind)
	return first, err
}

// afterUnsynced ends an append that does not wait for the disk.
func (w *Writer) afterUnsynced(behind bool) {
	w.view.WakeGrown()
	if behind {
		w.syncMu.Lock()
		defer w.syncMu.Unlock()
		_ = w.sync(false) // the append is in the page cache, as promised; the next one reports the failure
	}
}

func (a *appender) appendSmall(cond Condition, recs []batch.Record, size int) (int64, error) {
	now, first, count := a.clock.now(), a.next, int64(len(recs))
	err := a.gate.check()
	if err == nil && a.CheckCondition(cond, first, count) == nil && a.fits(0, size, first+count) {
		if room := a.file.Room(size, now); room != nil {
			stored, err := a.appendMapped(room[:size], recs, now)
			if err != nil {
				return -1, err
			}
			if stored {
				return first, nil
			}
		}
	}
	a.scratch, err = a.Encoding().Append(a.scratch[:0], first, now, recs...)
	if err != nil {
		return -1, a.dir.Name(err)
	}
	return a.appendUnsynced(cond, a.scratch, now)
}

// appendMapped reports false, without an error, if a system call should try instead.
func (a *appender) appendMapped(room []byte, recs []batch.Record, now int64) (stored bool, err error) {
	position := a.file.Size()
	fault := vfs.Guard(func() {
		var b []byte
		b, err = a.Encoding().Append(room[:0], a.next, now, recs...)
		if err != nil {
			clear(room)
			return
		}
		a.file.Advance(len(b))
		a.written(position, b, now)
		a.view.SetEnd(a.next)
	})
	if fault == nil {
		return err == nil, a.dir.Name(err)
	}
	if a.file.Size() == position {
		fault = a.file.HandleFault(fault)
	}
	if fault != nil {
		return false, a.gate.fail(fmt.Errorf("%s: %w", a.active.Path(), fault))
	}
	return false, nil
}

// appendUnsynced writes one batch by system call, and shows it at once.
func (a *appender) appendUnsynced(cond Condition, b batch.Batch, now int64) (int64, error) {
	first, err := a.writeOne(cond, b, now)
	if err == nil {
		a.view.SetEnd(a.next)
	}
	return first, err
}

func (a *appender) writeOne(cond Condition, b batch.Batch, now int64) (int64, error) {
	first, count := a.next, int64(b.Count())
	if err := a.gate.check(); err != nil {
		return -1, err
	}
	if err := a.CheckCondition(cond, first, count); err != nil {
		return -1, err
	}
	if !a.fits(0, len(b), first+count) {
		if err := a.makeRoom(b); err != nil {
			return -1, err
		}
	}
	b.SetBaseOffset(first)
	position := a.file.Size()
	if err := a.file.Write(b, space.Append); err != nil {
		return -1, a.gate.writeFailed(err)
	}
	a.written(position, b, now)
	return first, nil
}
