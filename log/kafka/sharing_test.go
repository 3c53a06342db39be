package kafka_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
)

const manyPartitions = 200

// slow holds each request of a kind for as long as wait takes, and counts them.
func (r *rig) slow(key kmsg.Key, wait func()) *atomic.Int64 {
	var count atomic.Int64
	r.cluster.ControlKey(int16(key), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		count.Add(1)
		r.cluster.SleepControl(wait)
		return nil, nil, false
	})
	return &count
}

func lasting(d time.Duration) func() { return func() { time.Sleep(d) } }

// wantEnds checks that each partition of the cluster's topic has so many records.
func (r *rig) wantEnds(topic string, end int64) {
	r.Helper()
	for _, p := range r.cluster.PartitionInfos(topic) {
		if p.HighWatermark != end {
			r.Fatalf("%s-%d has %d records, want %d", topic, p.Partition, p.HighWatermark, end)
		}
	}
}

func TestPartitionsShareRequestsAndStopCleanly(t *testing.T) {
	r := newRig(t, log.Config{Partitions: manyPartitions, Sync: log.SyncManual}, kfake.NumBrokers(1))
	r.fill(1, 1)
	counts := map[kmsg.Key]*atomic.Int64{}
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.InitProducerID, kmsg.Produce, kmsg.OffsetCommit} {
		counts[key] = r.slow(key, lasting(200*time.Millisecond))
	}
	check(t, r.forward())
	r.wantEnds("t", 1)

	c := r.consume(r.join(), consumer.Options{CommitEvery: time.Hour}, nil)
	c.take(manyPartitions)
	c.stop(t)
	commits := r.cluster.GroupInfo("g").Commits["t"]
	for id := range int32(manyPartitions) {
		if commits[id].Offset != 1 {
			t.Fatalf("partition %d is committed at %d", id, commits[id].Offset)
		}
	}
	for key, count := range counts {
		if n := count.Load(); n > manyPartitions/4 {
			t.Errorf("%d %s requests", n, key.Name())
		}
	}
}

func TestStopOfForwardWaitsForASlowCluster(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 20}, kfake.NumBrokers(1))
	r.fill(4, 200_000)
	asked := make(chan struct{})
	var first sync.Once
	r.slow(kmsg.Produce, func() {
		first.Do(func() {
			close(asked)
			time.Sleep(1200 * time.Millisecond)
		})
	})
	j, _ := r.follow()
	receive(t, asked)
	j.stop(t)
	var stored int64
	for _, p := range r.cluster.PartitionInfos("t") {
		stored += p.HighWatermark
		if got := r.committed(int(p.Partition)); got != p.HighWatermark {
			t.Errorf("partition %d is committed at %d, and the cluster has %d", p.Partition, got, p.HighWatermark)
		}
	}
	if stored == 0 {
		t.Error("the stop did not wait for the first request")
	}
	check(t, r.forward())
	r.wantEnds("t", 4)
}

func TestStopOfRunWaitsWhileCommitsAreTaken(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 2})
	r.publish(1, 1)
	asked := make(chan struct{}, 10)
	r.slow(kmsg.OffsetCommit, func() {
		asked <- struct{}{}
		time.Sleep(1800 * time.Millisecond)
	})
	committing := make(chan struct{})
	c := r.consume(r.join(), consumer.Options{Workers: 2}, func(_ context.Context, m consumer.Message) error {
		if m.Partition == 1 {
			<-committing
		}
		return nil
	})
	receive(t, asked)
	close(committing)
	c.take(2)
	c.stop(t)
	r.wantCommit(1, 1)
}

func TestSharedRequestsFailOnePartitionAlone(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 8}, kfake.NumBrokers(1))
	r.cluster.Fault(kfake.Fault{Keys: produce, Partitions: []int32{3}, Err: kerr.NotEnoughReplicas, Count: 2})
	r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Partitions: []int32{5}, Err: kerr.UnknownServerError, Count: 2})
	r.publish(3, 1)
	r.mirrored()
	c := r.consume(r.join(), consumer.Options{}, nil)
	for id := range int32(8) {
		r.wantCommit(id, 3)
	}
	c.stop(t)
}

func TestTwoTopicsCanGoToOne(t *testing.T) {
	r := newRig(t, log.Config{})
	other, err := r.store.EnsureTopic("other", log.Config{})
	check(t, err)
	r.fill(3, 1)
	_, err = other.Partitions()[0].Append(r.stored(0)...)
	check(t, err)
	opts := r.options()
	opts.Topics, opts.Rename = []string{"t", "other"}, map[string]string{"other": "t"}
	check(t, kafka.Forward(patience(t), r.store, opts))
	r.wantEnds("t", 6)
}
