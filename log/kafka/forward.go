package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

// refreshEvery is how often Forward looks for new partitions and void claims, and syncs for SyncManual.
const refreshEvery = time.Second

// Forward copies topics to a cluster, partition n to partition n, with their keys,
// values, headers, times and order. It sends only records that are committed and on
// disk, and so syncs a topic under [log.SyncManual] once a second. The group's offset
// follows the cluster's acknowledgements: a crash can repeat records, but loses none.
//
// It sends nothing while the group is paused, and goes on from where 'furrow groups reset'
// puts the group.
//
// It tries again, for as long as it takes, whatever time may mend. It returns nil
// when ctx ends, after waiting for the answers that are due, unless none comes for three
// seconds. With UntilCaughtUp, nil means caught up, and the end of ctx is ctx's error.
// Otherwise it stops, with what was acknowledged committed, at
//
//   - [log.ErrNotFound]: the cluster lacks a topic, or has fewer partitions of it
//   - [log.ErrTooLarge]: one record alone is over the cluster's limit
//   - [log.ErrConflict]: the group is in use
//   - [log.ErrTruncated]: records that it had read were truncated from the log, or with
//     UntilCaughtUp, any were, or the group was moved
//   - a [*consumer.MissedError]: records were removed before it got to them
//   - a record that the cluster refuses, which is named once all before it are delivered
//   - another refusal, such as of the credentials, or a failure of the store.
func Forward(ctx context.Context, store *log.Store, opts ForwardOptions) error {
	if err := forward(ctx, store, opts); err != nil {
		return fmt.Errorf("forwarding to Kafka: %w", err)
	}
	return nil
}

// forwarder is one call of Forward.
type forwarder struct {
	cluster
	opts    ForwardOptions
	group   *log.Group
	topics  []*outbound
	ctx     context.Context // ends when nothing more is to be sent
	stop    context.CancelFunc
	sending context.Context // ends when answers are no longer awaited
	running sync.WaitGroup

	dispatcher *dispatcher
	producers  producerPool

	mu  sync.Mutex // guards err, and is held while Progress runs
	err error      // the first
}

// outbound is a topic that is forwarded.
type outbound struct {
	*log.Topic
	remote string
	lanes  map[int]*lane // by partition id
}

func forward(ctx context.Context, store *log.Store, opts ForwardOptions) (err error) {
	if store == nil {
		return fmt.Errorf("%w: the store is nil", log.ErrInvalid)
	}
	if err := opts.validate(); err != nil {
		return err
	}
	f := &forwarder{opts: opts}
	f.group, err = store.Group(opts.Group)
	if err != nil {
		return err
	}
	var remotes []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(opts.Topics))) {
		t, err := store.Topic(name)
		if err != nil {
			return err
		}
		remote := cmp.Or(opts.Rename[name], name)
		f.topics, remotes = append(f.topics, &outbound{t, remote, map[int]*lane{}}), append(remotes, remote)
	}
	logger := cmp.Or(opts.Logger, slog.Default()).With("group", opts.Group)

	var abandon context.CancelFunc
	f.ctx, f.stop = context.WithCancel(ctx)
	defer f.stop()
	f.sending, abandon = context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	// The client's own retries would keep an outage from the logger.
	f.cluster, err = newCluster(logger, remotes, opts.Client, []kgo.Opt{kgo.RequestRetries(0), kgo.WithContext(f.sending)})
	if err != nil {
		return err
	}
	defer f.client.Close()
	defer abandon() // before Close, which would otherwise wait for a broker that is away
	f.dispatcher = newDispatcher(f.ctx, f.client)
	defer context.AfterFunc(f.ctx, func() {
		f.dispatcher.answers.awaitSilence(f.sending)
		abandon()
	})()

	f.fail(f.startLanes())
	for !opts.UntilCaughtUp && sleep(f.ctx, refreshEvery) == nil {
		f.fail(f.startLanes())
	}
	f.running.Wait()
	f.dispatcher.running.Wait()
	caughtUp := true
	for _, t := range f.topics {
		caughtUp = caughtUp && len(t.lanes) > 0
		for _, l := range t.lanes {
			caughtUp = caughtUp && l.committed.Offset >= l.end
			l.claim.Release()
		}
	}
	if f.err == nil && opts.UntilCaughtUp && !caughtUp {
		return ctx.Err()
	}
	return f.err
}

// startLanes starts a lane for each partition that has none. It claims them all before
// it asks the cluster anything, so that an outage leaves none to RetainUntilConsumed,
// and checks them all before it sends anything.
func (f *forwarder) startLanes() error {
	var fresh []*lane
	var grown []*outbound
	partitions := 0
	for _, t := range f.topics {
		lanes, err := f.claim(t)
		if err != nil {
			return err
		}
		if len(lanes) > 0 {
			fresh, grown = append(fresh, lanes...), append(grown, t)
		}
		partitions += len(t.lanes)
	}
	for _, t := range grown {
		if err := f.check(t); err != nil {
			return err
		}
	}
	for _, l := range fresh {
		l.batchBytes = batchBytesFor(partitions)
		f.running.Go(l.run)
	}
	return nil
}

// claim makes lanes for the topic's partitions that are new or whose claim is void, and
// syncs what nobody else will.
func (f *forwarder) claim(t *outbound) (lanes []*lane, err error) {
	retired := t.retireVoid()
	if err := f.ctx.Err(); err != nil && len(retired) > 0 {
		return nil, err
	}
	var unclaimed []*log.Partition
	manual := t.Config().Sync == log.SyncManual
	for _, p := range t.Partitions() {
		if t.lanes[p.ID()] == nil {
			unclaimed = append(unclaimed, p)
		} else if manual {
			if err := p.Sync(); err != nil {
				return nil, err
			}
		}
	}
	claims, err := f.group.Claim(unclaimed...)
	for i, c := range claims {
		l := newLane(f, t, unclaimed[i], c)
		if old := retired[l.partition.ID()]; old != nil {
			l.acked.Records, l.acked.Bytes = old.acked.Records, old.acked.Bytes
			l.committed = l.acked
		}
		t.lanes[l.partition.ID()], lanes = l, append(lanes, l)
		f.report(l.committed)
	}
	return lanes, err
}

func (f *forwarder) check(t *outbound) error {
	needed := t.Config().Partitions
	for id := range t.lanes {
		needed = max(needed, id+1)
	}
	remote, err := f.find(f.ctx, t.remote, needed)
	if width := len(remote.Partitions); err == nil && width > needed {
		f.retryLogger.logger.Warn("kafka: the cluster has more partitions than the store, so its producers route keys differently",
			"topic", t.remote, "store", needed, "cluster", width)
	}
	return err
}

// fail stops all lanes, unless err is nil or is only the stop itself.
func (f *forwarder) fail(err error) {
	if err == nil || f.ctx.Err() != nil && (errors.Is(err, f.ctx.Err()) || errors.Is(err, context.Canceled)) {
		return
	}
	f.stop()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = cmp.Or(f.err, err)
}

func (f *forwarder) report(progress Forwarded) {
	if f.opts.Progress != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.opts.Progress(progress)
	}
}
