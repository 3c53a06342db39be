package kafka_test

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
)

func (r *rig) join(client ...kgo.Opt) *kafka.Member {
	client = append(client, kgo.HeartbeatInterval(50*time.Millisecond), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))
	m, err := kafka.Join(kafka.JoinOptions{Group: "g", Topics: []string{"t"}, Client: append(client, r.client...), Logger: r.logger()})
	check(r, err)
	r.Cleanup(func() { check(r, m.Close()) })
	return m
}

// publish puts n more records in each of the cluster's partitions.
func (r *rig) publish(n, size int) {
	r.fill(n, size)
	check(r, r.forward())
}

// consuming is a Run in the background.
type consuming struct {
	job
	rig      *rig
	finished chan consumer.Message
}

// consume runs handle, which may be nil.
func (r *rig) consume(m consumer.Source, opts consumer.Options, handle func(context.Context, consumer.Message) error) consuming {
	finished := make(chan consumer.Message, 10_000)
	return consuming{r.background(func(ctx context.Context) error {
		return consumer.Run(ctx, m, opts, func(ctx context.Context, m consumer.Message) error {
			if handle != nil {
				if err := handle(ctx, m); err != nil {
					return err
				}
			}
			finished <- m
			return nil
		})
	}), r, finished}
}

// take waits for n messages, and returns their records by partition.
func (c consuming) take(n int) map[int][]log.Record {
	c.rig.Helper()
	recs := map[int][]log.Record{}
	for ctx := patience(c.rig); n > 0; n-- {
		select {
		case m := <-c.finished:
			recs[m.Partition] = append(recs[m.Partition], m.Record)
		case err := <-c.done:
			c.rig.Fatalf("Run returned %v with %d messages to go", err, n)
		case <-ctx.Done():
			c.rig.Fatalf("%d messages did not come", n)
		}
	}
	return recs
}

func (r *rig) wantCommit(partition int32, offset int64) {
	r.Helper()
	g, err := r.cluster.WaitGroupInfo(patience(r), "g", func(g *kfake.GroupInfo) bool {
		return g != nil && g.Commits["t"][partition].Offset == offset
	})
	if err != nil {
		r.Fatalf("partition %d is not committed at %d: %+v", partition, offset, g)
	}
}

func TestRunOnAClusterAndAgain(t *testing.T) {
	t.Parallel()
	for name, client := range map[string][]kgo.Opt{"classic": nil, "server side": {kgo.ServerSideBalancer()}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{Partitions: 2})
			_, err := r.topic.Partitions()[0].Append(oddRecords()...)
			check(t, err)
			r.publish(50, 1000)
			check(t, r.cluster.DeleteRecords("t", 1, 10)) // a new group has missed nothing
			m := r.join(client...)
			c := r.consume(m, consumer.Options{Workers: 4}, nil)
			got := c.take(55 + 40)
			same(t, got[0], r.stored(0))
			same(t, got[1], r.stored(1)[10:])
			wantError(t, receive(t, r.consume(m, consumer.Options{}, nil).done), log.ErrConflict)
			c.stop(t)
			if g := r.cluster.GroupInfo("g"); len(g.Members) > 0 || g.Commits["t"][0].Offset != 55 {
				t.Fatalf("after Run the group is %+v", g)
			}

			r.publish(1, 1)
			c = r.consume(m, consumer.Options{}, nil)
			same(t, c.take(2)[1], r.stored(1)[50:])
			check(t, m.Close())
			wantError(t, receive(t, c.done), log.ErrClosed)
			r.wantCommit(1, 51)
			wantError(t, receive(t, r.consume(m, consumer.Options{}, nil).done), log.ErrClosed)
		})
	}
}

func TestRunNoticesAddedPartitions(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(1, 1)
	c := r.consume(r.join(), consumer.Options{}, nil)
	c.take(1)
	client, err := kgo.NewClient(r.client...)
	check(t, err)
	defer client.Close()
	widen := kmsg.NewPtrCreatePartitionsRequest()
	widen.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 2}}
	_, err = widen.RequestWith(patience(t), client)
	check(t, err)
	check(t, r.topic.AddPartitions(1))
	r.publish(2, 1)
	same(t, c.take(4)[1], r.stored(1))
	c.stop(t)
}

func TestRunReadsCommittedRecordsOnly(t *testing.T) {
	r := newRig(t, log.Config{})
	client, err := kgo.NewClient(r.client[0], kgo.TransactionalID("x"), kgo.DefaultProduceTopic("t"))
	check(t, err)
	defer client.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		check(t, client.BeginTransaction())
		check(t, client.ProduceSync(patience(t), kgo.StringRecord("v")).FirstErr())
		check(t, client.EndTransaction(patience(t), end))
	}
	c := r.consume(r.join(), consumer.Options{}, nil)
	r.wantCommit(0, 6)
	if got := c.take(1)[0]; got[0].Offset != 2 || len(c.finished) > 0 {
		t.Fatalf("got offset %d and %d more", got[0].Offset, len(c.finished))
	}
	c.stop(t)
}

// watched is a source that tells when it wants a lease back.
type watched struct {
	consumer.Source
	revoked func()
}

func (w watched) Leases(ctx context.Context) iter.Seq2[consumer.Lease, error] {
	return func(yield func(consumer.Lease, error) bool) {
		for l, err := range w.Source.Leases(ctx) {
			if err == nil {
				go func() {
					<-l.Revoked()
					w.revoked()
				}()
			}
			if !yield(l, err) {
				return
			}
		}
	}
}

func TestHandOverWaitsForWorkInFlight(t *testing.T) {
	t.Parallel()
	for name, client := range map[string][]kgo.Opt{
		"cooperative": nil, "eager": {kgo.Balancers(kgo.RangeBalancer())}, "server side": {kgo.ServerSideBalancer()},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{Partitions: 2})
			r.publish(2, 1)
			running := make(chan struct{}, 100)
			wanted, want := context.WithCancel(t.Context())
			defer want()
			source := watched{r.join(client...), want}
			first := r.consume(source, consumer.Options{Workers: 2, CommitEvery: time.Hour}, func(_ context.Context, m consumer.Message) error {
				if m.Offset == 0 {
					running <- struct{}{}
					<-wanted.Done()
					time.Sleep(300 * time.Millisecond) // work that a hasty hand-over would repeat
				}
				return nil
			})
			receive(t, running)
			receive(t, running)
			second := r.consume(r.join(client...), consumer.Options{}, nil)
			if m := receive(t, second.finished); m.Offset != 1 {
				t.Fatalf("the new owner began at %d", m.Offset)
			}
			first.stop(t)
			r.wantCommit(0, 2)
			r.wantCommit(1, 2)
			second.stop(t)
			if n := len(first.finished) + 1 + len(second.finished); n != 4 {
				t.Fatalf("4 records were handled %d times", n)
			}
		})
	}
}

func TestLostPartitionIsRepeated(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(3, 1)
	c := r.consume(r.join(), consumer.Options{CommitEvery: time.Hour}, nil)
	c.take(3)
	r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, TopLevel: true, Err: kerr.IllegalGeneration})
	r.awaitWarning("was lost")
	same(t, c.take(3)[0], r.stored(0))
	c.stop(t)
	r.wantCommit(0, 3)
}

// fetched counts the records that a client has fetched of partition 0.
type fetched struct{ atomic.Int64 }

func (f *fetched) OnFetchRecordUnbuffered(r *kgo.Record, polled bool) {
	if polled && r.Partition == 0 {
		f.Add(1)
	}
}

func TestStuckPartitionStallsNoOtherAndIsBounded(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 2}, kfake.NumBrokers(1))
	r.publish(150, 100_000)
	var count fetched
	free := make(chan struct{})
	opts := consumer.Options{Workers: 2, Window: consumer.Window{Bytes: 1 << 20}}
	c := r.consume(r.join(kgo.WithHooks(&count)), opts, func(ctx context.Context, m consumer.Message) error {
		if m.Partition == 0 {
			select {
			case <-free:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	same(t, c.take(150)[1], r.stored(1))
	if n := count.Load(); n > 100 {
		t.Errorf("%d records of the stuck partition were fetched", n)
	}
	close(free)
	same(t, c.take(150)[0], r.stored(0))
	c.stop(t)
}

func TestRunReportsWhatTheClusterRemoved(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(3, 1)
	m := r.join()
	c := r.consume(m, consumer.Options{}, nil)
	c.take(3)
	c.stop(t)
	r.publish(7, 1)
	check(t, r.cluster.DeleteRecords("t", 0, 8))

	gap := consumer.MissedError{Topic: "t", First: 3, Next: 8}
	err := receive(t, r.consume(m, consumer.Options{}, nil).done)
	if missed, ok := errors.AsType[*consumer.MissedError](err); !ok || *missed != gap {
		t.Fatalf("got %v, want %v", err, &gap)
	}
	r.wantCommit(0, 3)
	c = r.consume(m, consumer.Options{OnMissed: func(missed *consumer.MissedError) bool { return *missed == gap }}, nil)
	same(t, c.take(2)[0], r.stored(0)[8:])
	c.stop(t)
	r.wantCommit(0, 10)
}

// holding calls use with the first lease of a member.
func (r *rig) holding(m *kafka.Member, use func(consumer.Lease)) {
	for l, err := range m.Leases(patience(r)) {
		check(r, err)
		defer l.Release()
		use(l)
		return
	}
	r.Fatal("no lease")
}

func TestOffsetBeyondTheEndIsNotReset(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(3, 1)
	m := r.join()
	r.holding(m, func(l consumer.Lease) { check(t, l.Commit(log.Progress{Offset: 9})) })
	err := receive(t, r.consume(m, consumer.Options{}, nil).done)
	if bounds, ok := errors.AsType[*log.RangeError](err); !ok || bounds.Offset != 9 || bounds.End != 3 {
		t.Fatal(err)
	}
	r.wantCommit(0, 9)
}

func TestRangesAndRetriesOutliveARun(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(5, 1)
	m := r.join()
	opts := consumer.Options{Workers: 2, Order: consumer.Unordered, Retry: consumer.Retry{Attempts: 2, Delay: time.Millisecond}}
	again := make(chan struct{})
	c := r.consume(m, opts, func(ctx context.Context, m consumer.Message) error {
		switch {
		case m.Offset != 1:
			return nil
		case m.Attempt == 2:
			close(again)
			<-ctx.Done()
		}
		return errors.New("not yet")
	})
	c.take(4)
	receive(t, again)
	c.stop(t)

	c = r.consume(m, opts, nil)
	r.wantCommit(0, 5)
	if got := receive(t, c.finished); got.Offset != 1 || got.Attempt != 2 || len(c.finished) > 0 {
		t.Fatalf("got offset %d, attempt %d, and %d more", got.Offset, got.Attempt, len(c.finished))
	}
	c.stop(t)
}

func TestCommitKeepsAsMuchAsFits(t *testing.T) {
	r := newRig(t, log.Config{})
	r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.OffsetMetadataTooLarge, Count: -1, When: func(req kmsg.Request) bool {
		return len(*req.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Metadata) > 1000
	}})
	r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.RebalanceInProgress, Count: 2})
	var all log.Progress
	for i := range int64(5000) {
		all.Retries = append(all.Retries, log.RetryState{Offset: 2 * i, Attempts: 3, Due: time.UnixMilli(i)})
		all.Finished = append(all.Finished, log.OffsetRange{First: 2*i + 1, Next: 2*i + 2})
	}
	m := r.join()
	r.holding(m, func(l consumer.Lease) { check(t, l.Commit(all)) })
	r.holding(m, func(l consumer.Lease) {
		got := l.Progress()
		if n := len(got.Finished); n < 10 || !reflect.DeepEqual(got, log.Progress{Finished: all.Finished[:n], Retries: all.Retries[:n]}) {
			t.Fatalf("kept %+v", got)
		}
	})
}

func TestReleasedPartitionIsOfferedAgain(t *testing.T) {
	r := newRig(t, log.Config{})
	var offset int64
	for l, err := range r.join().Leases(patience(t)) {
		check(t, err)
		offset = l.Progress().Offset
		if offset == 0 {
			check(t, l.Commit(log.Progress{Offset: 1}))
		}
		l.Release()
		if offset == 1 {
			break
		}
	}
	if offset != 1 {
		t.Fatal("no second lease")
	}
}

func TestRunStopsAtWhatNoRetryMends(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]kfake.Fault{
		"join":    {Keys: []kmsg.Key{kmsg.JoinGroup}, TopLevel: true, Err: kerr.GroupAuthorizationFailed},
		"offsets": {Keys: []kmsg.Key{kmsg.OffsetFetch}, Topic: "t", Err: kerr.TopicAuthorizationFailed},
		"start":   {Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.TopicAuthorizationFailed},
		"fetch":   {Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed},
		"commit":  {Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{})
			r.publish(1, 1)
			fault.Count = -1
			r.cluster.Fault(fault)
			wantError(t, receive(t, r.consume(r.join(), consumer.Options{}, nil).done), fault.Err)
		})
	}
	t.Run("no topic", func(t *testing.T) {
		r := newRig(t, log.Config{})
		check(t, r.cluster.DeleteTopic("t"))
		wantError(t, receive(t, r.consume(r.join(), consumer.Options{}, nil).done), log.ErrNotFound)
	})
	t.Run("topic deleted", func(t *testing.T) {
		r := newRig(t, log.Config{})
		r.publish(1, 1)
		c := r.consume(r.join(), consumer.Options{}, nil)
		r.wantCommit(0, 1)
		check(t, r.cluster.DeleteTopic("t"))
		wantError(t, receive(t, c.done), log.ErrNotFound)
	})
}

func TestRunRidesOutARestart(t *testing.T) {
	r, restart := restartable(t, log.Config{Partitions: 2})
	r.publish(5, 1)
	c := r.consume(r.join(), consumer.Options{}, nil)
	c.take(10)
	r.wantCommit(0, 5)
	r.wantCommit(1, 5)
	r.cluster.Close()
	r.awaitWarning("tried again")
	restart()
	r.publish(5, 1)
	got := c.take(10)
	for id := range 2 {
		same(t, got[id], r.stored(id)[5:])
		r.wantCommit(int32(id), 10)
	}
	c.stop(t)
}

func TestRunCanBeStoppedInAnOutage(t *testing.T) {
	t.Parallel()
	t.Run("away", func(t *testing.T) {
		r, _ := restartable(t, log.Config{})
		r.publish(1, 1)
		c := r.consume(r.join(), consumer.Options{}, nil)
		r.wantCommit(0, 1)
		r.cluster.Close()
		r.awaitWarning("tried again")
		c.cancel()
		if errors.Is(receive(t, c.done), context.Canceled) {
			t.Fatal("the stop was taken for a failure")
		}
	})
	t.Run("taking no commits", func(t *testing.T) {
		r := newRig(t, log.Config{Partitions: 4})
		r.publish(1, 1)
		r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
		c := r.consume(r.join(), consumer.Options{}, nil)
		c.take(4)
		c.cancel()
		wantError(t, receive(t, c.done), nil, "has not taken the commit")
	})
}
