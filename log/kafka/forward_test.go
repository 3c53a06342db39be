package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
)

func TestForwardKeepsRecordsIntact(t *testing.T) {
	t.Parallel()
	for codec := log.Uncompressed; codec <= log.Zstd; codec++ {
		t.Run(codec.String(), func(t *testing.T) {
			r := newRig(t, log.Config{Partitions: 3, Sync: log.SyncManual})
			opts := r.options()
			opts.Compression = codec
			for range 2 { // the second call goes on from the first
				for _, p := range r.topic.Partitions() {
					_, err := p.Append(oddRecords()...)
					check(t, err)
				}
				r.fill(100, 100)
				check(t, kafka.Forward(patience(t), r.store, opts))
				r.mirrored()
			}
		})
	}
}

// follow forwards in the background. caughtUp waits until all that is appended is committed.
func (r *rig) follow() (j job, caughtUp func()) {
	progress := make(chan kafka.Forwarded, 10_000)
	opts := r.options()
	opts.UntilCaughtUp, opts.Progress = false, func(f kafka.Forwarded) { progress <- f }
	j = r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, opts) })
	reached := map[int]int64{}
	return j, func() {
		r.Helper()
		for id, p := range r.topic.Partitions() {
			for _, end := p.Bounds(); reached[id] < end; {
				f := receive(r, progress)
				reached[f.Partition] = f.Offset
			}
		}
	}
}

func TestForwardFollowsAndSendsOnlyWhatIsDurable(t *testing.T) {
	t.Parallel()
	for _, mode := range []log.SyncMode{log.SyncAlways, log.SyncPeriodic, log.SyncManual} {
		t.Run(mode.String(), func(t *testing.T) {
			r := newRig(t, log.Config{Sync: mode})
			early := r.cluster.Fault(kfake.Fault{Keys: produce, Observe: true, Count: -1, When: func(kmsg.Request) bool {
				stats := r.store.Stats().Partitions[0]
				return stats.Durable < stats.End
			}})
			j, caughtUp := r.follow()
			for range 2 {
				r.fill(10, 10)
				caughtUp()
			}
			wantError(t, r.forward(), log.ErrConflict)
			j.stop(t)
			r.mirrored()
			if early.Hits() > 0 {
				t.Fatal("records were sent before they were on disk")
			}
		})
	}
}

func TestForwardPassesMarkersAndGaps(t *testing.T) {
	r := newRig(t, log.Config{Compact: true})
	p := r.topic.Partitions()[0]
	for i := range 9 {
		check(t, r.store.Update(func(tx *log.Tx) error {
			return tx.Append(p, log.Record{Key: []byte{byte(i % 2)}, Value: []byte{byte(i)}})
		}))
	}
	check(t, p.Compact(t.Context()))
	check(t, r.forward())
	r.mirrored()
}

func TestForwardRenamesAndReportsProgress(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 2}, kfake.SeedTopics(3, "wide"))
	r.fill(7, 10)
	var lastWarned []kafka.Forwarded
	opts := r.options()
	opts.Rename = map[string]string{"t": "wide"}
	opts.Progress = func(f kafka.Forwarded) {
		if f.Partition == 1 {
			lastWarned = append(lastWarned, f)
			r.fill(1, 10) // after the call began, so not for it
		}
	}
	want := r.stored(1)
	check(t, kafka.Forward(patience(t), r.store, opts))
	same(t, r.arrived("wide", 1), want)
	same(t, r.arrived("t", 1), nil)
	r.awaitWarning("more partitions")
	size := r.cluster.PartitionInfo("wide", 1).NumBytes
	if !slices.Equal(lastWarned, []kafka.Forwarded{
		{Topic: "t", Partition: 1, End: 7},
		{Topic: "t", Partition: 1, Offset: 7, End: 7, Records: 7, Bytes: size},
	}) {
		t.Fatalf("progress was %+v", lastWarned)
	}
}

func TestForwardNeedsTheTopicAndItsPartitions(t *testing.T) {
	t.Parallel()
	for remote, mention := range map[string]string{"absent": `no topic "absent"`, "narrow": "needs 2 partitions on the cluster, and has 1"} {
		t.Run(remote, func(t *testing.T) {
			r := newRig(t, log.Config{Partitions: 2}, kfake.SeedTopics(1, "narrow"))
			r.fill(1, 1)
			opts := r.options()
			opts.Rename = map[string]string{"t": remote}
			wantError(t, kafka.Forward(patience(t), r.store, opts), log.ErrNotFound, mention)
			same(t, r.arrived("narrow", 0), nil)
		})
	}
}

func TestForwardNoticesAddedPartitions(t *testing.T) {
	r := newRig(t, log.Config{}, kfake.SeedTopics(2, "t"))
	j, caughtUp := r.follow()
	r.fill(1, 1)
	caughtUp()
	check(t, r.topic.AddPartitions(1))
	r.fill(1, 1)
	caughtUp()
	r.mirrored()
	check(t, r.topic.AddPartitions(1))
	wantError(t, receive(t, j.done), log.ErrNotFound, "needs 3 partitions")
}

func TestForwardStopsWhenTheGroundMoves(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*rig) error
		want   error
	}{
		"cut":            {func(r *rig) error { return r.topic.Partitions()[0].TruncateAfter(0) }, log.ErrTruncated},
		"store closed":   {func(r *rig) error { return r.store.Close() }, log.ErrClosed},
		"topic deleted":  {func(r *rig) error { return r.store.DeleteTopic("t") }, log.ErrClosed},
		"remote deleted": {func(r *rig) error { defer r.fill(1, 1); return r.cluster.DeleteTopic("t") }, log.ErrNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{})
			j, caughtUp := r.follow()
			r.fill(5, 1)
			caughtUp()
			check(t, c.change(r))
			wantError(t, receive(t, j.done), c.want)
		})
	}
}

func TestForwardReportsWhatItMissed(t *testing.T) {
	r := newRig(t, log.Config{})
	r.fill(3, 1)
	check(t, r.forward())
	want := r.stored(0)
	r.fill(10, 1)
	check(t, r.topic.Partitions()[0].TruncateBefore(8))
	gap := consumer.MissedError{Topic: "t", First: 3, Next: 8}
	err := r.forward()
	if missed, ok := errors.AsType[*consumer.MissedError](err); !ok || *missed != gap || r.committed(0) != 3 {
		t.Fatalf("got %v at %d, want %v", err, r.committed(0), &gap)
	}
	opts := r.options()
	opts.OnMissed = func(missed *consumer.MissedError) bool { return *missed == gap }
	check(t, kafka.Forward(patience(t), r.store, opts))
	same(t, r.arrived("t", 0), append(want, r.stored(0)...))
}

func TestForwardLetsConsumedRecordsGo(t *testing.T) {
	r := newRig(t, log.Config{RetainUntilConsumed: true})
	r.fill(10, 1)
	want := r.stored(0)
	check(t, r.forward())
	same(t, r.arrived("t", 0), want)
	for ctx := patience(t); r.store.Stats().Partitions[0].Start < 10; {
		check(t, ctx.Err())
		time.Sleep(20 * time.Millisecond) // retention has no event
	}
}

func TestOptionsAreCheckedBeforeAnythingIsDialled(t *testing.T) {
	r := newRig(t, log.Config{})
	// Were a check to fail, this dialler would still reach nothing.
	offline := kgo.Dialer(func(_ context.Context, _, addr string) (net.Conn, error) {
		t.Errorf("dialled %s", addr)
		return nil, errors.ErrUnsupported
	})
	seeds := r.client[0]
	for i, c := range []struct {
		mention string
		client  []kgo.Opt
	}{
		{"no seed brokers", nil},
		{"no seed brokers", []kgo.Opt{kgo.SeedBrokers()}},
		{"no host", []kgo.Opt{kgo.SeedBrokers("")}},
		{"no host", []kgo.Opt{kgo.SeedBrokers(":9092")}},
		{"nil", []kgo.Opt{seeds, nil}},
		{"acks", []kgo.Opt{seeds, kgo.RequiredAcks(kgo.LeaderAck())}},
		{"DisableIdempotentWrite", []kgo.Opt{seeds, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()}},
		{"TransactionalID", []kgo.Opt{seeds, kgo.TransactionalID("x")}},
		{"ConsumerGroup", []kgo.Opt{seeds, kgo.ConsumerGroup("x")}},
		{"ConsumeTopics", []kgo.Opt{seeds, kgo.ConsumeTopics("t")}},
		{"ConsumeStartOffset", []kgo.Opt{seeds, kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd())}},
		{"ConsumeResetOffset", []kgo.Opt{seeds, kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())}},
		{"FetchIsolationLevel", []kgo.Opt{seeds, kgo.FetchIsolationLevel(kgo.ReadUncommitted())}},
		{"autocommit", []kgo.Opt{seeds, kgo.GreedyAutoCommit()}},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			opts := r.options()
			opts.Client = append([]kgo.Opt{offline}, c.client...)
			wantError(t, kafka.Forward(patience(t), r.store, opts), log.ErrInvalid, c.mention)
			_, err := kafka.Join(kafka.JoinOptions{Group: "g", Topics: opts.Topics, Client: opts.Client})
			wantError(t, err, log.ErrInvalid, c.mention)
		})
	}
	for _, spoil := range []func(*kafka.ForwardOptions){
		func(o *kafka.ForwardOptions) { o.Group = "" },
		func(o *kafka.ForwardOptions) { o.Topics = nil },
		func(o *kafka.ForwardOptions) { o.Rename = map[string]string{"other": "t"} },
		func(o *kafka.ForwardOptions) { o.Rename = map[string]string{"t": ""} },
		func(o *kafka.ForwardOptions) { o.Compression = 9 },
	} {
		opts := r.options()
		opts.Client = []kgo.Opt{seeds, offline}
		spoil(&opts)
		wantError(t, kafka.Forward(patience(t), r.store, opts), log.ErrInvalid)
	}
}

func TestForwardIgnoresTheClientsPartitioner(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 3})
	r.fill(10, 1)
	r.client = append(r.client, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ManualFlushing())
	check(t, r.forward())
	r.mirrored()
}
