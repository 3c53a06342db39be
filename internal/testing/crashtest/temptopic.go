package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// tempTopic is a topic that lives beside a queue for a moment, so that calls can race
// its failure, its deletion and the store's Close.
type tempTopic struct {
	*log.Partition
	queue     *queue
	name, dir string
}

var note = log.Record{Key: []byte("note"), Value: make([]byte, 4)}

// tempTopicCalls are those that may write to a partition.
var tempTopicCalls = []func(context.Context, tempTopic) error{
	func(_ context.Context, p tempTopic) error { return p.append() },
	func(_ context.Context, p tempTopic) error { return p.Sync() },
	func(_ context.Context, p tempTopic) error { return p.Reset(1) },
	func(_ context.Context, p tempTopic) error { return p.TruncateAfter(-1) },
	func(_ context.Context, p tempTopic) error { return p.TruncateBefore(1) },
	func(_ context.Context, p tempTopic) error { return p.mirror() },
	func(_ context.Context, p tempTopic) error { return p.update(0) },
	func(_ context.Context, p tempTopic) error { return p.update(3 * beat) },
	func(_ context.Context, p tempTopic) error { return p.update(10 * beat) },
	func(ctx context.Context, p tempTopic) error { return p.Compact(ctx) },
	func(ctx context.Context, p tempTopic) error { return p.consume(ctx) },
	func(_ context.Context, p tempTopic) error {
		_, err := p.AppendOnce(1, 0, note)
		return err
	},
}

// refusals are what those calls may return, in any order and beside anything.
var refusals = []error{
	log.ErrClosed, log.ErrNotFound, log.ErrFailed, log.ErrFull, log.ErrOutOfRange, log.ErrConflict, log.ErrInvalid, log.ErrTruncated,
	context.Canceled,
}

func (p tempTopic) append() error {
	_, err := p.Append(note)
	return err
}

func (p tempTopic) mirror() error {
	_, err := p.AppendBatches(bytes.NewReader(p.queue.stream))
	return err
}

// update makes a transaction that takes its time.
func (p tempTopic) update(d time.Duration) error {
	return p.queue.store.Update(func(tx *log.Tx) error {
		defer time.Sleep(d)
		return tx.Append(p.Partition, note)
	})
}

func (p tempTopic) consume(ctx context.Context) error {
	member, err := consumer.Join(p.queue.store, p.name, p.name)
	if err != nil {
		return err
	}
	defer func() { _ = member.Close() }() // Run has said all there is to say
	ctx, stop := context.WithTimeout(ctx, 4*beat)
	defer stop()
	return consumer.Run(ctx, member, consumer.Options{}, func(context.Context, consumer.Message) error { return nil })
}

// recordStream keeps a transaction for the temporary topics to mirror.
func (q *queue) recordStream() error {
	source := tempTopic{Partition: q.out.Partitions()[0], queue: q}
	if err := source.update(0); err != nil {
		return err
	}
	var stream bytes.Buffer
	_, err := source.CopyTo(&stream, 0, 1<<20)
	q.stream = stream.Bytes()
	return err
}

// useTempTopic creates a topic, perhaps makes it fail, and deletes it, with calls on
// it all the while.
func (q *queue) useTempTopic(ctx context.Context, rng *rand.Rand) {
	q.mu.Lock()
	q.topics++
	name := fmt.Sprint("temp", q.topics)
	q.mu.Unlock()
	config := log.Config{SegmentBytes: oneOf[int64](rng, 200, 4000), Compact: rng.IntN(2) == 0, KeyIndex: rng.IntN(2) == 0}
	topic, err := q.store.EnsureTopic(name, config)
	if !q.fits("EnsureTopic", err) {
		return
	}
	p := tempTopic{topic.Partitions()[0], q, name, filepath.Join(q.dir, name+"-0")}
	if rng.IntN(2) == 0 {
		q.fits("AppendBatches", p.mirror())
	}
	var callers sync.WaitGroup
	defer callers.Wait()
	for range 4 {
		call, delay := oneOf(rng, tempTopicCalls...), time.Duration(rng.IntN(6))*beat
		callers.Go(func() {
			time.Sleep(delay)
			q.succeeds("a call on "+name, call(ctx, p), refusals...)
		})
	}
	if rng.IntN(3) == 0 {
		p.fail()
	}
	time.Sleep(time.Duration(rng.IntN(8)) * beat)
	q.logf("DeleteTopic %s", name)
	q.watch.allow(p.dir)
	if q.succeeds("DeleteTopic", q.store.DeleteTopic(name)) {
		q.watch.forbid(p.dir, "after DeleteTopic has returned")
	}
}

// fail has a sync fail, if the partition can be appended to.
func (p tempTopic) fail() {
	q := p.queue
	q.watch.failSync(p.dir)
	err := p.append()
	q.watch.failSync("")
	q.succeeds("Append", err, refusals...)
	if errors.Is(err, log.ErrFailed) {
		q.logf("%s has failed", p.name)
		time.Sleep(beat / 2) // for the calls that were under way
		q.watch.forbid(p.dir, "after the partition has failed")
		time.Sleep(beat / 2)
	}
}
