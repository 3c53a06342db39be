package writer

import (
	"slices"

	"github.com/furrow/furrow/internal/engine/config"
)

// Submit stores a request from NewRequest, as the sync mode demands, and returns its
// first offset.
func (w *Writer) Submit(r *Request) (int64, error) {
	defer r.release()
	if w.settings.Get().Sync == config.SyncAlways {
		w.commits.Do(r)
		w.env.Pool.closeExcess()
	} else {
		w.mu.Lock()
		w.log.submitUnsynced(r)
		behind := w.log.isBehind()
		w.mu.Unlock()
		w.afterUnsynced(behind)
	}
	if r.Err != nil {
		return -1, r.Err
	}
	return r.First, nil
}

func (a *appender) submitUnsynced(r *Request) {
	r.Err = a.gate.check()
	if r.Err == nil && (!r.sequenced || a.admitSequence(r)) {
		r.First, r.Err = a.appendUnsynced(r.Cond, r.Batch, r.Now)
	}
}

// commitGroup makes requests durable with one write and one sync.
func (w *Writer) commitGroup(group []*Request) {
	w.mu.Lock()
	w.log.writeForSync(group)
	written := w.log.next
	w.mu.Unlock()
	if err := w.SyncWritten(written); err != nil {
		for _, r := range group {
			if r.Err == nil {
				r.Err = err
			}
		}
	}
}

// writeForSync is writeGroup for a caller that syncs next.
func (a *appender) writeForSync(group []*Request) {
	before := a.appendedBytes
	a.writeGroup(group)
	if a.appendedBytes > before && a.file != nil && a.gate.check() == nil {
		a.file.ZeroAhead(a.appendedBytes - before)
	}
}

// writeGroup writes the group's batches with as few system calls as the segments allow.
// It does not show them to readers.
func (a *appender) writeGroup(group []*Request) {
	for len(group) > 0 {
		n, err := a.writeRun(group)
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
func (a *appender) writeRun(group []*Request) (int, error) {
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
	return n, nil
}
