package writer

import (
	"slices"

	"github.com/furrow/furrow/internal/engine/config"
)

// Submit stores a request from NewRequest, as the sync mode demands, and returns its
// first offset.
func (w *Writer) Submit(r *Request) (int64, error) {
	defer r.release()
	switch {
	case w.settings.Get().Sync != config.SyncAlways:
		w.submitUnsynced(r)
	case w.env.Journal != nil && len(r.Batch) <= maxEntryBytes && w.crowd.Load() < minCrowd:
		pending := w.writeDurably(r)
		if err := pending.Wait(); err != nil {
			r.Err = err
		}
	default:
		if err := w.commits.Do(r); err != nil {
			r.Err = w.gate.fail(err)
		}
	}
	if r.Err != nil {
		return -1, r.Err
	}
	return r.First, nil
}

func (w *Writer) submitUnsynced(r *Request) {
	var behind bool
	w.write(func(log *appender) {
		if log.admit(r) {
			r.First, r.Err = log.appendUnsynced(r.Cond, r.Batch, r.Now)
		}
		behind = log.isBehind()
	})
	w.afterUnsynced(behind)
}

// minCrowd is from how many durable appends at once a partition has them queue for one write.
// Fewer write for themselves, so that none sits out a sync of the journal in that queue.
const minCrowd = 8

// writeDurably returns what to wait for. A repeat must wait too, since its original may not be on disk yet.
func (w *Writer) writeDurably(r *Request) (p Pending) {
	w.write(func(log *appender) {
		if log.admit(r) {
			r.First, r.Err = log.writeOne(r.Cond, r.Batch, r.Now)
		}
		if r.Err == nil && !r.repeated {
			log.journalTail(r.Batch)
		}
		if r.Err == nil && w.view.Durable() < log.next {
			p = log.pending(log.next)
		}
		if log.journaled.flushEntries >= minCrowd {
			w.crowd.Store(2 * minCrowd)
		}
	})
	return p
}

// admit reports whether r is to be written. If not, it gives r its result.
func (a *appender) admit(r *Request) bool {
	r.Err = a.gate.check()
	return r.Err == nil && (!r.sequenced || a.admitSequence(r))
}

// commitGroup makes requests durable with one write and one sync.
func (w *Writer) commitGroup(group []*Request) {
	w.crowd.Store((w.crowd.Load() + int64(len(group))) / 2)
	var written int64
	w.write(func(log *appender) {
		log.writeGroup(group, true)
		written = log.next
	})
	if err := w.SyncWritten(written); err != nil {
		for _, r := range group {
			if r.Err == nil {
				r.Err = err
			}
		}
	}
}

// writeGroup writes the group's batches with as few system calls as the segments allow.
// It does not show them to readers. Durable says that a sync is to follow.
func (a *appender) writeGroup(group []*Request, durable bool) {
	for len(group) > 0 {
		n, err := a.writeRun(group, durable)
		if err != nil {
			// The requests after one that failed were judged as if it had not.
			for _, r := range group[:n] {
				r.Err = err
			}
		}
		group = group[n:]
	}
}

// writeRun handles as many requests as make one write, and returns how many.
func (a *appender) writeRun(group []*Request, durable bool) (int, error) {
	const maxGathered = 256 << 10 // beyond this, copying costs more than a system call
	if err := a.gate.check(); err != nil {
		return len(group), err
	}
	var run []byte
	var leader *Request // the first in the run
	next, n := a.next, 0
	for ; n < len(group); n++ {
		r := group[n]
		if r.sequenced {
			// Its producer's sequence moves only once the run is written.
			if slices.ContainsFunc(group[:n], func(o *Request) bool { return o.Batch.ProducerID() == r.Batch.ProducerID() }) {
				break
			}
			if !a.admitSequence(r) {
				continue
			}
		}
		count := r.Batch.NextOffset() - r.Batch.BaseOffset()
		r.Err = a.CheckCondition(r.Cond, next, count)
		if r.Err != nil {
			continue
		}
		fits := a.fits(len(run), len(r.Batch), next+count)
		if leader != nil && (!fits || len(run)+len(r.Batch) > maxGathered || r.Priority != leader.Priority) {
			break
		}
		if !fits {
			r.Err = a.makeRoom(r.Batch)
			if r.Err != nil {
				continue
			}
		}
		r.Batch.SetBaseOffset(next)
		r.First, next = next, next+count
		if leader == nil {
			leader, run, a.gathered = r, r.Batch, a.gathered[:0]
			continue
		}
		if len(a.gathered) == 0 {
			a.gathered = append(a.gathered, run...)
		}
		a.gathered = append(a.gathered, r.Batch...)
		run = a.gathered
	}
	if leader == nil {
		return n, nil
	}
	position := a.file.Size()
	if err := a.file.Write(run, leader.Priority); err != nil {
		return n, a.gate.writeFailed(err)
	}
	for _, r := range group[:n] {
		if r.Err == nil && !r.repeated {
			a.written(position, r.Batch, r.Now)
			position += int64(len(r.Batch))
		}
	}
	if durable {
		a.journalTail(run)
	}
	return n, nil
}
