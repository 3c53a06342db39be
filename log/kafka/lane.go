package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/segment/batch"
)

const (
	// commitEvery is the least time between two commits of a partition.
	commitEvery = 100 * time.Millisecond

	// recordOverhead and headerOverhead are the most that encoding adds.
	recordOverhead, headerOverhead = 36, 10
)

// batchBytesFor shares about 32 MiB among the batches in flight.
func batchBytesFor(partitions int) int {
	return min(max(32<<20/inFlight/partitions, 16<<10), 1_000_000)
}

// lane forwards one partition. One goroutine reads and sends, and another commits.
type lane struct {
	*forwarder
	topic     *outbound
	partition *log.Partition
	claim     *log.Claim
	end       int64           // where to stop
	ctx       context.Context // the forwarder's, which halt ends for this lane alone
	halt      context.CancelFunc
	done      chan struct{} // closed when run has returned

	// The sending goroutine's.
	pipeline
	reader     *log.Reader
	unsent     []log.Record // read, and in no batch
	batchBytes int
	boundaries []int64 // ascending offsets that begin a batch, to single out a record
	acked      Forwarded

	moved     chan Forwarded // holds the latest of acked
	committed Forwarded      // the committing goroutine's
}

func newLane(f *forwarder, t *outbound, p *log.Partition, claim *log.Claim) *lane {
	l := &lane{forwarder: f, topic: t, partition: p, claim: claim, end: math.MaxInt64, moved: make(chan Forwarded, 1)}
	l.ctx, l.halt = context.WithCancel(f.ctx)
	l.done = make(chan struct{})
	l.acked = Forwarded{Topic: t.Name(), Partition: p.ID(), Offset: claim.Progress().Offset}
	_, l.acked.End = p.Bounds()
	if f.opts.UntilCaughtUp {
		l.end = l.acked.End
	}
	l.committed = l.acked
	l.reader = p.NewReader(l.acked.Offset, log.ReadOptions{DurableOnly: true})
	return l
}

func (l *lane) run() {
	defer close(l.done)
	stopped := make(chan struct{})
	var committing sync.WaitGroup
	committing.Go(func() { l.fail(l.commit(stopped)) })

	if err := l.forward(); !errors.Is(err, l.ctx.Err()) {
		l.fail(err)
	}
	l.settle() // what the cluster acknowledges now will not be sent again after a restart
	close(l.moved)
	close(stopped)
	committing.Wait()
	l.fail(l.explainVoid())
}

// commit follows the acknowledgements, until there are no more.
func (l *lane) commit(stopped <-chan struct{}) error {
	for progress := range l.moved {
		if err := l.claim.Commit(log.Progress{Offset: progress.Offset}); err != nil {
			return l.haltIfVoid(err)
		}
		if !l.opts.UntilCaughtUp {
			_, progress.End = l.partition.Bounds()
		}
		l.committed = progress
		l.report(progress)
		select {
		case <-stopped:
		case <-time.After(commitEvery):
		}
	}
	return nil
}

// advance says that all below offset is done with.
func (l *lane) advance(offset int64) {
	offset = min(offset, l.end)
	if offset <= l.acked.Offset {
		return
	}
	l.acked.Offset = offset
	select {
	case <-l.moved:
	default:
	}
	l.moved <- l.acked
}

func (l *lane) forward() error {
	if l.opts.UntilCaughtUp {
		if err := l.partition.Sync(); err != nil {
			return err
		}
	}
	for l.ctx.Err() == nil && l.acked.Offset < l.end {
		if l.isHeld() {
			if err := l.hold(); err != nil {
				return err
			}
			continue
		}
		// A read that fails is met again once all before it has been delivered.
		err := l.fill()
		switch {
		case len(l.batches) > 0:
			err = l.deliver()
		case err != nil:
			l.advance(l.position())
			err = l.skip(err)
		default:
			l.advance(l.position()) // over markers and gaps
			if l.acked.Offset < l.end {
				l.unsent, l.warm = nil, false
				err = l.skip(l.reader.Wait(l.ctx))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// position returns the first offset that is in no batch.
func (l *lane) position() int64 {
	if len(l.unsent) > 0 {
		return l.unsent[0].Offset
	}
	return l.reader.Offset()
}

// fill makes batches of what can be read now, until the pipeline is full.
func (l *lane) fill() error {
	for len(l.batches) < inFlight {
		n, full, readErr := l.gather()
		// Behind others, a batch that is not full loses nothing by waiting to grow.
		if n == 0 || !full && len(l.batches) > 0 {
			return readErr
		}
		recs := slices.Clone(l.unsent[:n])
		encoded, err := encode(recs, l.opts.Compression)
		if err != nil {
			return fmt.Errorf("%s-%d, offsets %d to %d: %w", l.topic.Name(), l.partition.ID(), recs[0].Offset, recs[n-1].Offset, err)
		}
		clear(l.unsent[:n])
		l.unsent = l.unsent[n:]
		l.batches = append(l.batches, &pendingBatch{recs: recs, encoded: encoded, full: full})
	}
	return nil
}

// gather reads until there is more than a batch, or no more to be had, and returns
// how many of the unsent records make the batch.
func (l *lane) gather() (n int, full bool, err error) {
	for size := batch.HeaderSize; ; n++ {
		for n == len(l.unsent) {
			from := l.reader.Offset()
			if from >= l.end {
				return n, false, nil
			}
			recs, err := l.reader.Poll()
			if len(recs) == 0 && (err != nil || l.reader.Offset() == from) {
				return n, false, err
			}
			for _, r := range recs {
				if r.Time.IsZero() {
					r.Time = log.NoTime
				}
				if r.Offset < l.end {
					l.unsent = append(l.unsent, r)
				}
			}
		}
		if l.passBoundaries(l.unsent[0].Offset) <= l.unsent[n].Offset {
			return n, false, nil
		}
		size += sizeOf(l.unsent[n])
		if size > l.batchBytes {
			return max(n, 1), true, nil
		}
	}
}

// passBoundaries drops those up to offset, and returns the next.
func (l *lane) passBoundaries(offset int64) int64 {
	for len(l.boundaries) > 0 && l.boundaries[0] <= offset {
		l.boundaries = l.boundaries[1:]
	}
	if len(l.boundaries) == 0 {
		return math.MaxInt64
	}
	return l.boundaries[0]
}

// sizeOf returns the most bytes that r takes in a batch.
func sizeOf(r log.Record) int {
	size := recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

// skip returns a read's error, unless it is about offsets that may be skipped.
func (l *lane) skip(err error) error {
	gone, ok := errors.AsType[*log.RangeError](err)
	if !ok {
		return err
	}
	if err := l.claim.Err(); err != nil {
		return l.haltIfVoid(err)
	}
	missed := consumer.MissedError{Topic: l.topic.Name(), Partition: l.partition.ID(), First: l.reader.Offset(), Next: min(gone.Start, l.end)}
	if missed.Next <= missed.First {
		return err
	}
	if l.opts.OnMissed == nil || !l.opts.OnMissed(new(missed)) {
		return &missed
	}
	l.reader.SetOffset(missed.Next)
	l.advance(missed.Next)
	return nil
}
