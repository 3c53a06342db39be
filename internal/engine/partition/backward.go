package partition

import (
	"iter"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Backward yields the records at and below from, newest first. It reads the log
// in short stretches, each of them forward.
func (p *Partition) Backward(from int64, opts ReadOptions) iter.Seq2[batch.Record, error] {
	return func(yield func(batch.Record, error) bool) {
		onDamage := opts.OnDamage
		var stretch []batch.Record
		var damages []*logerr.CorruptError
		opts := ReadOptions{Uncommitted: opts.Uncommitted, DurableOnly: opts.DurableOnly}
		opts.OnDamage = func(damage *logerr.CorruptError) bool { damages = append(damages, damage); return true }
		r := p.NewReader(from, opts)
		high, err := r.end()
		if end := r.visible(-1); err == nil && from >= end {
			err = p.outOfRange(from, p.start.Load(), end)
		}
		for high = min(high, r.offset+1); err == nil && high > p.start.Load(); {
			if stretch, high, err = r.stretchBelow(high, stretch[:0]); err != nil {
				break
			}
			for len(stretch)+len(damages) > 0 {
				last, lastDamage := len(stretch)-1, len(damages)-1
				if last >= 0 && (lastDamage < 0 || stretch[last].Offset >= damages[lastDamage].First) {
					if !yield(stretch[last], nil) {
						return
					}
					stretch = stretch[:last]
					continue
				}
				damage := damages[lastDamage]
				damages = damages[:lastDamage]
				if onDamage == nil || !onDamage(damage) {
					yield(batch.Record{}, damage)
					return
				}
			}
		}
		if err != nil {
			yield(batch.Record{}, err)
		}
	}
}

// stretchBelow appends the records of a stretch that ends at high, and returns
// where the stretch starts.
func (r *Reader) stretchBelow(high int64, recs []batch.Record) ([]batch.Record, int64, error) {
	const stretchBytes = 64 << 10
	p := r.p
	seg := p.segmentOf(high - 1)
	low, _ := seg.Before(high, stretchBytes) // on failure that is the base, and the read says why
	low = min(max(low, p.start.Load()), high-1)
	r.Rewind(high)
	if err := r.followCuts(); err != nil {
		return nil, 0, err
	}
	began := r.epoch
	r.Rewind(low)
	for r.stop = high; r.offset < high; {
		more, err := r.Poll()
		if err != nil {
			return nil, 0, err
		}
		recs = append(recs, more...)
		if len(more) == 0 {
			break
		}
	}
	// A cut inside the stretch has not overtaken the forward read, but has overtaken the caller.
	r.epoch = began
	r.Rewind(high)
	return recs, low, r.followCuts()
}
