package kafka_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

var fetch = []kmsg.Key{kmsg.Fetch}

func (r *rig) replaceTopic() {
	check(r, r.cluster.DeleteTopic("t"))
	check(r, r.cluster.CreateTopic("t", int32(len(r.topic.Partitions())), nil))
}

func TestFailingFetchesAreReportedPacedAndOutlasted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault   kfake.Fault
		warning string
	}{
		"storage":        {kfake.Fault{Err: kerr.KafkaStorageError}, "KAFKA_STORAGE_ERROR"},
		"unknown error":  {kfake.Fault{Err: kerr.UnknownServerError}, "UNKNOWN_SERVER_ERROR"},
		"unknown topic":  {kfake.Fault{Err: kerr.UnknownTopicOrPartition}, "UNKNOWN_TOPIC_OR_PARTITION"},
		"unknown id":     {kfake.Fault{Err: kerr.UnknownTopicID}, "UNKNOWN_TOPIC_ID"},
		"no leader":      {kfake.Fault{Err: kerr.NotLeaderForPartition}, "NOT_LEADER"},
		"range, wrongly": {kfake.Fault{Err: kerr.OffsetOutOfRange}, "OFFSET_OUT_OF_RANGE"},
		"session":        {kfake.Fault{Err: kerr.InvalidFetchSessionEpoch, TopLevel: true}, "every fetch at once"},
		"whole request":  {kfake.Fault{Err: kerr.UnknownServerError, TopLevel: true}, "not arriving"},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name == "whole request" {
				t.Skip("takes ten seconds")
			}
			r := newRig(t, log.Config{})
			r.publish(2, 1)
			c.fault.Keys, c.fault.Count = fetch, -1
			fault := r.cluster.Fault(c.fault)
			consuming := r.consume(r.join(), consumer.Options{}, nil)
			r.awaitWarning(c.warning)
			before, began := fault.Hits(), time.Now()
			time.Sleep(300 * time.Millisecond) // in which a busy loop would show
			if n := fault.Hits() - before; float64(n) > 50*time.Since(began).Seconds() {
				t.Errorf("%d fetches in %v", n, time.Since(began))
			}
			fault.Remove()
			same(t, consuming.take(2)[0], r.stored(0))
			consuming.stop(t)
		})
	}
}

func TestHangUpsOnFetchesAreReported(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(1, 1)
	var mended atomic.Bool
	r.cluster.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		return nil, errors.New("hang up"), !mended.Load()
	})
	c := r.consume(r.join(), consumer.Options{}, nil)
	r.awaitWarning("Fetch request")
	mended.Store(true)
	c.take(1)
	c.stop(t)
}

func TestCorruptPartitionStopsRun(t *testing.T) {
	r := newRig(t, log.Config{})
	r.cluster.Fault(kfake.Fault{Keys: fetch, Err: kerr.CorruptMessage, Count: -1})
	wantError(t, receive(t, r.consume(r.join(), consumer.Options{}, nil).done), kerr.CorruptMessage, "t-0")
}

func TestGroupThatCannotBeJoinedIsReported(t *testing.T) {
	if testing.Short() {
		t.Skip("takes ten seconds")
	}
	r := newRig(t, log.Config{})
	r.publish(1, 1)
	fault := r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Topic: "t", Err: kerr.UnstableOffsetCommit, Count: -1})
	c := r.consume(r.join(), consumer.Options{}, nil)
	r.awaitWarning("has no partition")
	fault.Remove()
	c.take(1)
	c.stop(t)
}

func TestRunStartsAgainInAReplacedTopic(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cluster []kfake.Opt
		client  []kgo.Opt
	}{
		"classic":         {},
		"server side":     {client: []kgo.Opt{kgo.ServerSideBalancer()}},
		"commits by name": {cluster: []kfake.Opt{kfake.MaxVersions(kversion.V3_7_0())}},
		"fetches by name": {cluster: []kfake.Opt{kfake.MaxVersions(kversion.V2_8_0())}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, log.Config{}, c.cluster...)
			r.publish(3, 1)
			consuming := r.consume(r.join(c.client...), consumer.Options{CommitEvery: time.Hour}, nil)
			consuming.take(3)
			r.replaceTopic()
			r.publish(2, 1)
			same(t, consuming.take(2)[0], r.stored(0)[3:])
			r.awaitWarning("created again")
			consuming.stop(t)
			r.wantCommit(0, 2)
		})
	}
}

func TestLateCommitSkipsNothingOfAReplacedTopic(t *testing.T) {
	r := newRig(t, log.Config{}, kfake.MaxVersions(kversion.V2_8_0()))
	r.publish(3, 1)
	m := r.join()
	r.holding(m, func(l consumer.Lease) { check(t, l.Commit(log.Progress{Offset: 3})) })
	late := r.cluster.GroupInfo("g").Commits["t"][0]
	r.replaceTopic()
	r.publish(5, 1)

	client, err := kgo.NewClient(r.client...)
	check(t, err)
	defer client.Close()
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = "g"
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{
		{Offset: late.Offset, LeaderEpoch: -1, Metadata: &late.Metadata},
	}}}
	_, err = req.RequestWith(patience(t), client)
	check(t, err)
	r.wantCommit(0, 3)

	c := r.consume(m, consumer.Options{}, nil)
	same(t, c.take(5)[0], r.stored(0)[3:])
	r.awaitWarning("earlier topic")
	c.stop(t)
}

func TestCommitsCarryTheEpochOfTheLastRecord(t *testing.T) {
	r := newRig(t, log.Config{})
	var epochs []int32
	for range 2 {
		r.cluster.ShufflePartitionLeaders()
		r.publish(2, 1)
		epoch := r.cluster.PartitionInfo("t", 0).Epoch
		epochs = append(epochs, epoch, epoch)
	}
	commit := func(l consumer.Lease, offset int64) {
		check(t, l.Commit(log.Progress{Offset: offset}))
		if got := r.cluster.GroupInfo("g").Commits["t"][0].LeaderEpoch; got != epochs[offset-1] {
			t.Errorf("offset %d has epoch %d; the records have %v", offset, got, epochs)
		}
	}
	m := r.join()
	r.holding(m, func(l consumer.Lease) {
		for next := int64(0); next < 4; {
			var err error
			_, next, err = l.Fetch(patience(t), next)
			check(t, err)
		}
		for offset := range int64(3) {
			commit(l, offset+1)
		}
	})
	r.holding(m, func(l consumer.Lease) { commit(l, 3) }) // with nothing fetched
}

func TestDivergedLogStopsRun(t *testing.T) {
	r := newRig(t, log.Config{})
	r.publish(3, 1)
	m := r.join()
	c := r.consume(m, consumer.Options{}, nil)
	c.take(3)
	c.stop(t)
	r.publish(3, 1)
	r.cluster.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}}}
		return resp, nil, true
	})
	c = r.consume(m, consumer.Options{}, func(context.Context, consumer.Message) error { return errors.New("a record was handled") })
	wantError(t, receive(t, c.done), log.ErrOutOfRange, "t-0", "from offset 1 on", "read to 3")
	r.wantCommit(0, 3)
}
