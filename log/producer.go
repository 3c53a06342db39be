package log

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log/quota"
)

// ProducerOptions says how to produce. With the zero ProducerOptions, a producer
// routes as [Topic.Append] does, and holds no record back.
type ProducerOptions struct {
	// Partitioner chooses each record's partition. The default routes as
	// [HashPartitioner] does.
	Partitioner Partitioner

	// BatchBytes is the most that goes into one append, before compression. A
	// larger record is appended alone. The topic's MaxAppendBytes and segment size
	// limit it too. The default is 1 MiB.
	BatchBytes int

	// Linger is the longest that a batch which is not full is held back for more
	// records. By default it is not: the records that are sent during one append
	// make up the next.
	Linger time.Duration

	// BufferBytes limits the records that are sent and not yet appended, each
	// counted at its size and about 150 bytes. At the limit Send waits. A larger
	// record is taken when the buffer is empty. The default is 16 MiB.
	BufferBytes int

	// WaitWhenFull tries an append that meets [ErrFull] again until there is room,
	// so that the buffer fills and Send waits. By default the append fails.
	WaitWhenFull bool

	// Quota limits the rate of Send. The default is none.
	Quota *quota.Quota
}

// Producer appends to a topic in the background, in batches. It is safe for
// concurrent use. Close it before the store, or what it still holds fails with
// [ErrClosed].
//
// Records for one partition are stored in the order in which they were sent. So
// when an append fails, all later records for that partition fail with the same
// cause, for as long as the producer lives, and none overtakes the ones that are
// missing. The other partitions go on. A record that is itself too large or
// invalid fails alone.
type Producer struct {
	topic *Topic
	opts  ProducerOptions // with the defaults filled in

	closing     chan struct{}   // closed by Close, to turn away the senders that wait
	retryCtx    context.Context // ends when Close will wait no longer for room in the store
	stopRetries context.CancelFunc
	turn        chan struct{} // held by the first of the senders that wait for room
	freed       chan struct{} // wakes that sender
	background  sync.WaitGroup

	mu       sync.Mutex // guards the rest, the lanes and the batches in them
	closed   bool
	buffer   producerBuffer
	blocked  int // senders that wait for room
	lanes    map[*Partition]*lane
	schedule laneSchedule
	flushes  []*flushWait
	failed   int64 // records that were accepted and then failed
	failure  error // of the first of them
}

// flushWait is a call of Flush that waits for the batches begun before it.
type flushWait struct {
	below int64 // their numbers are below this
	left  int
	done  chan struct{}
}

// NewProducer returns a producer for the topic. A negative option is [ErrInvalid].
func (t *Topic) NewProducer(opts ProducerOptions) (*Producer, error) {
	err := t.store.inner.Topics.Writable()
	switch {
	case err != nil:
	case opts.BatchBytes < 0:
		err = fmt.Errorf("%w: BatchBytes is negative", ErrInvalid)
	case opts.Linger < 0:
		err = fmt.Errorf("%w: Linger is negative", ErrInvalid)
	case opts.BufferBytes < 0:
		err = fmt.Errorf("%w: BufferBytes is negative", ErrInvalid)
	}
	if err != nil {
		return nil, fmt.Errorf("topic %q: producer: %w", t.Name(), err)
	}
	opts.BatchBytes, opts.BufferBytes = cmp.Or(opts.BatchBytes, 1<<20), cmp.Or(opts.BufferBytes, 16<<20)
	p := &Producer{
		topic: t, opts: opts, buffer: producerBuffer{limit: opts.BufferBytes}, lanes: map[*Partition]*lane{},
		closing: make(chan struct{}), turn: make(chan struct{}, 1), freed: make(chan struct{}, 1),
	}
	p.retryCtx, p.stopRetries = context.WithCancel(context.Background())
	return p, nil
}

// Send copies rec and queues it. It waits while the buffer is full and for the
// quota, until ctx ends. A zero Time means the time of this call.
//
// With an error, rec is not queued and done is not called: it is too large or
// invalid, its partition has failed, the producer is closed or ctx has ended.
//
// Otherwise done, unless it is nil, is called once, with what [Partition.Append]
// would have said: where rec is, or an error and a negative Offset. The calls
// come from the producer's goroutines, in order for each partition, and hold up
// that partition. So done must not wait for the producer, as Send, Flush and
// Close may.
func (p *Producer) Send(ctx context.Context, rec Record, done func(Position, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if rec.Time.IsZero() {
		rec.Time = time.Now()
	}
	out := outgoing{rec: rec, done: done}
	if err := p.prepare(&out); err != nil {
		return p.name(err)
	}
	// Only a record that is taken is counted, so a wait that was cut short is made
	// up for here, and calls that fail run up no debt.
	if !sleep(ctx, p.opts.Quota.Count(0, 0), p.closing) {
		return cmp.Or(ctx.Err(), p.errClosed())
	}
	if err := p.enqueue(ctx, &out); err != nil {
		return err
	}
	sleep(ctx, p.opts.Quota.Count(1, out.payload), p.closing)
	return nil
}

func (p *Producer) enqueue(ctx context.Context, out *outgoing) error {
	p.mu.Lock()
	taken, err := p.offer(out, p.blocked == 0)
	if taken || err != nil {
		p.mu.Unlock()
		return err
	}
	p.blocked++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.blocked--
	}()

	// Senders wait in line, or small records would keep a large one out for ever.
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	case <-p.closing:
		return p.errClosed()
	}
	for {
		p.mu.Lock()
		taken, err := p.offer(out, true)
		if !taken && err == nil {
			p.endLinger()
		}
		p.mu.Unlock()
		if taken || err != nil {
			return err
		}
		select {
		case <-p.freed:
		case <-p.closing:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Flush appends what is lingering, and returns when every record sent before the
// call has its result, or with ctx's error. The records are then as durable as
// the topic's [SyncMode] makes an append.
//
// It returns nil only if no record that Send took has ever failed. Otherwise the
// error gives their number, and matches the first one's cause.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	p.endLinger()
	wait := &flushWait{below: p.schedule.begun, left: p.schedule.unfinished, done: make(chan struct{})}
	if wait.left == 0 {
		defer p.mu.Unlock()
		return p.failures()
	}
	p.flushes = append(p.flushes, wait)
	p.mu.Unlock()

	select {
	case <-wait.done:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flushes = slices.DeleteFunc(p.flushes, func(w *flushWait) bool { return w == wait })
	if wait.left > 0 {
		return ctx.Err()
	}
	return p.failures()
}

// Close turns away further records, appends those that it holds, and reports
// failures as [Producer.Flush] does. When it returns, every record has its result
// and the producer has no goroutine left. It may be called again.
//
// The end of ctx drops no record that can be stored. It only ends the waiting of
// [ProducerOptions.WaitWhenFull], whose records then fail with [ErrFull].
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	if !p.closed {
		p.closed = true
		close(p.closing)
		p.endLinger()
	}
	p.mu.Unlock()
	_ = p.Flush(ctx) // its failures are among those below
	p.stopRetries()
	p.background.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.buffer.dropSpares()
	return p.failures()
}

// failures needs mu.
func (p *Producer) failures() error {
	if p.failed == 0 {
		return nil
	}
	return p.name(fmt.Errorf("%d of the records sent failed, the first with: %w", p.failed, p.failure))
}

func (p *Producer) errClosed() error { return p.name(ErrClosed) }

func (p *Producer) name(err error) error {
	return fmt.Errorf("topic %q: producer: %w", p.topic.Name(), err)
}
