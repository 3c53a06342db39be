package consumer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
)

// Options says how to run. The zero Options handles one record at a time, each
// partition in order, and stops at the first failure.
type Options struct {
	// Workers is how many calls of the handler may run at once, at most 65,536.
	// The default is one.
	Workers int

	// Order says which records wait for each other. The default is [ByPartition].
	Order Order

	// Window bounds the work that has been fetched and is not finished.
	Window Window

	// Weights gives topics their shares of the workers' time while several have records
	// that may start. Each is at least 1, which is also the weight of a topic that is
	// not named. A batch then holds records of one topic, and under [ByKey] any worker
	// takes any key. The default is that the record that was fetched first goes
	// first, whatever its topic.
	Weights map[string]int

	// Batch shapes the batches of [RunBatches]. [Run] ignores it.
	Batch BatchLimits

	// CommitEvery is the longest that finished work waits for its commit to
	// start, and so about how much a crash repeats. The default is 250 ms.
	CommitEvery time.Duration

	// Timeout ends the context of each call of the handler after so long. An error
	// that it then returns is a failed attempt. The default is no limit.
	Timeout time.Duration

	// Drain is how long running calls of the handler may go on, once Run is to stop,
	// before their context ends. No call begins meanwhile, and one that fails has used an
	// attempt. The default is to end their context at once.
	Drain time.Duration

	// Retry says how often a record that fails is tried. The default is once.
	Retry Retry

	// DeadLetter takes the records that have run out of attempts, with headers
	// such as [HeaderError] added. It may not be compacted, as compaction refuses
	// a record without a key and drops all but one of those that share one. The
	// default is none: such a record stops Run.
	DeadLetter *log.Topic

	// Quota limits the rate at which records reach the handler, retries included.
	// The default is no limit.
	Quota *quota.Quota

	// OnFailure is told of each failed attempt, by the worker that made it. The
	// default is to tell nobody.
	OnFailure func(*HandlerError)

	// OnMissed is told of offsets that were removed before the group got to them.
	// If it returns true they are skipped. Otherwise, as by default, Run stops with
	// the error. It may be called for several partitions at once.
	OnMissed func(*MissedError) (skip bool)

	// Monitor shows the window while Run runs, and counts what is handled. The default is none.
	Monitor *Monitor
}

// Order says which records must be finished before another may start.
type Order int

const (
	// ByPartition handles each partition's records one after another.
	ByPartition Order = iota

	// ByKey handles a partition's records with the same key one after another. A
	// key stays with one worker until it has to move to even out the load. Records
	// with a nil key are in no order, as in [log.Topic.Append].
	ByKey

	// Unordered hands any record to any worker.
	Unordered
)

// String returns "by partition", "by key" or "unordered".
func (o Order) String() string {
	switch o {
	case ByPartition:
		return "by partition"
	case ByKey:
		return "by key"
	case Unordered:
		return "unordered"
	}
	return fmt.Sprintf("Order(%d)", int(o))
}

// Window bounds unfinished work, over all partitions. A finished record leaves
// it at once, even if an earlier one keeps the offset from being committed.
//
// So that a stuck partition cannot starve the others, one that holds less than
// an equal share may go on, up to twice the limits in all, and one that holds
// nothing may always take a record.
type Window struct {
	// Records counts those that are queued, running or waiting for a retry. The
	// default is 4096, or 128 records or two batches for each worker if that is more.
	Records int

	// Bytes is the memory that they hold. Records that were read together count
	// while one of them is running, or more than a quarter of their size is
	// unfinished. A partition's last read may go over.
	// The default is 32 MiB, or two batches for each worker if that is more.
	Bytes int64

	// Waiting is how many more records may wait, for a retry or behind their key, as
	// offsets alone. They are read again when their turn comes, so a key that fails or
	// is slow holds up no other until that many have gathered. It has no effect under
	// [ByPartition], or for a source other than a [Member]. The default is none, so
	// that an outage uses up the attempts of no more than one window.
	Waiting int
}

// BatchLimits says when a batch is handed over: as soon as a worker is free and
// one of the limits is reached.
type BatchLimits struct {
	// Records is the most in a batch. The default is 1000, or Window.Records if
	// that is less.
	Records int

	// Bytes is the most of keys, values and headers in a batch, though a larger
	// record goes alone. The default is 1 MiB.
	Bytes int64

	// Wait is how long a record waits for its batch to fill. The default is not
	// at all: a batch is what has gathered while the workers were busy.
	Wait time.Duration
}

const (
	maxWorkers = 1 << 16

	// noLimit is beyond any memory, and leaves room to multiply.
	noLimit = 1 << 44
)

func (o Options) validate() error {
	var problem string
	switch {
	case o.Workers < 0 || o.Workers > maxWorkers:
		problem = fmt.Sprintf("Workers is %d, and not from 0 to %d", o.Workers, maxWorkers)
	case o.Order < ByPartition || o.Order > Unordered:
		problem = fmt.Sprintf("%v is unknown", o.Order)
	case o.Window.Records < 0 || o.Window.Bytes < 0 || o.Window.Waiting < 0:
		problem = fmt.Sprintf("Window %+v is negative", o.Window)
	case o.Batch.Records < 0 || o.Batch.Bytes < 0 || o.Batch.Wait < 0:
		problem = fmt.Sprintf("Batch %+v is negative", o.Batch)
	case o.Window.Records > 0 && o.Batch.Records > o.Window.Records:
		problem = fmt.Sprintf("a batch of %d records does not fit in a window of %d", o.Batch.Records, o.Window.Records)
	case o.CommitEvery < 0:
		problem = fmt.Sprintf("CommitEvery %v is negative", o.CommitEvery)
	case len(o.Weights) > 0 && slices.Min(slices.Collect(maps.Values(o.Weights))) < 1:
		problem = fmt.Sprintf("Weights %v has one below 1", o.Weights)
	case o.Timeout < 0:
		problem = fmt.Sprintf("Timeout %v is negative", o.Timeout)
	case o.Drain < 0:
		problem = fmt.Sprintf("Drain %v is negative", o.Drain)
	case !(o.Retry.Jitter >= 0 && o.Retry.Jitter <= 1):
		problem = fmt.Sprintf("Retry.Jitter is %v, and not from 0 to 1", o.Retry.Jitter)
	case o.Retry.Attempts < 0 || o.Retry.Delay < 0 || o.Retry.MaxDelay < 0:
		problem = fmt.Sprintf("Retry %+v is negative", o.Retry)
	case o.Retry.Attempts == 0 && o.Retry != Retry{CountCrashes: o.Retry.CountCrashes}:
		problem = "Retry has a delay or jitter, and no Attempts"
	case o.Retry.MaxDelay > 0 && o.Retry.Delay > o.Retry.MaxDelay:
		problem = fmt.Sprintf("Retry.Delay %v is above MaxDelay %v", o.Retry.Delay, o.Retry.MaxDelay)
	case o.DeadLetter != nil && o.DeadLetter.Store() == nil:
		problem = "DeadLetter is not a topic of any store"
	case o.DeadLetter != nil && o.DeadLetter.Config().Compact:
		problem = fmt.Sprintf("the dead-letter topic %q is compacted, so it would refuse records without a key and drop those that share one", o.DeadLetter.Name())
	default:
		return nil
	}
	return fmt.Errorf("consumer options: %w: %s", log.ErrInvalid, problem)
}

// retries reports whether a failure is anything but the end of Run.
func (o Options) retries() bool { return o.Retry.Attempts > 1 || o.DeadLetter != nil }

func (o Options) withDefaults(batches bool) Options {
	o.Workers = max(o.Workers, 1)
	o.Weights = maps.Clone(o.Weights)
	o.CommitEvery = cmp.Or(o.CommitEvery, 250*time.Millisecond)
	o.Retry.MaxDelay = cmp.Or(o.Retry.MaxDelay, max(time.Minute, o.Retry.Delay))
	o.Retry.Delay = cmp.Or(o.Retry.Delay, min(100*time.Millisecond, o.Retry.MaxDelay))
	if batches {
		o.Batch.Records = cmp.Or(o.Batch.Records, min(1000, cmp.Or(o.Window.Records, math.MaxInt)))
		o.Batch.Bytes = min(cmp.Or(o.Batch.Bytes, 1<<20), noLimit)
		o.Batch.Wait = min(o.Batch.Wait, math.MaxInt64/2)
	}
	workers := int64(o.Workers)
	records := max(4096, workers*max(128, 2*min(int64(o.Batch.Records), math.MaxInt32)))
	o.Window.Records = cmp.Or(o.Window.Records, int(min(records, math.MaxInt32)))
	o.Window.Bytes = cmp.Or(o.Window.Bytes, max(32<<20, 2*workers*o.Batch.Bytes))
	return o
}
