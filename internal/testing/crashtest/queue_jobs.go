package crashtest

import (
	"context"
	"math/rand/v2"

	"github.com/furrow/furrow/log"
)

func (q *queue) appendJob(p *log.Partition, size int) error {
	j, rec := q.queueModel.newJob(p.ID(), size)
	offset, err := p.Append(rec)
	if err == nil {
		q.queueModel.stored(j, offset)
	}
	return err
}

// jobSize is several times what finishing a job writes, so that a queue can drain.
func jobSize(rng *rand.Rand) int { return 3000 + rng.IntN(3000) }

func (q *queue) produce(_ context.Context, rng *rand.Rand) {
	p := oneOf(rng, q.jobs...)
	for range 1 + rng.IntN(3) {
		q.fits("Append", q.appendJob(p, jobSize(rng)))
	}
}

// fill appends until not even a small job fits, if there is a limit.
func (q *queue) fill() {
	if q.limit == noLimit {
		return
	}
	for _, size := range []int{jobSize(q.rng), 100} {
		for q.fits("Append", q.appendJob(oneOf(q.rng, q.jobs...), size)) {
		}
	}
	q.logf("the store is full")
}

// truncate removes jobs from either end of a partition, and appends more.
func (q *queue) truncate(ctx context.Context, rng *rand.Rand) {
	p := oneOf(rng, q.jobs...)
	start, end := p.Bounds()
	next := max(start, end-rng.Int64N(6))
	r := removal{partition: p.ID(), from: next, to: endless}
	name, call := "TruncateAfter", func() error { return p.TruncateAfter(next - 1) }
	switch rng.IntN(8) {
	case 0:
		next += rng.Int64N(4)
		r.from, r.start = 0, next
		name, call = "Reset", func() error { return p.Reset(next) }
	case 1:
		next = min(start+rng.Int64N(3), end)
		r.from, r.to, r.start = 0, next, next
		name, call = "TruncateBefore", func() error { return p.TruncateBefore(next) }
	}
	q.logf("%s in jobs-%d, which has %d to %d, at %d", name, p.ID(), start, end, next)
	q.fits(name, q.queueModel.remove(r, call), log.ErrOutOfRange) // retention moves the start
	q.produce(ctx, rng)
}
