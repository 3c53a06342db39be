package server_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/server"
)

// The heartbeats are so far apart that it is the join that tells the member of the truncation.
func TestACooperativeConsumerSkipsNothingAfterATruncation(t *testing.T) {
	t.Parallel()
	s, p := newTopic(t, log.Config{})
	address, _ := serve(t, s, server.Options{})
	joined := make(chan struct{}, 100)
	consumer := must(kgo.NewClient(
		kgo.SeedBrokers(address), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.HeartbeatInterval(30*time.Second),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { joined <- struct{}{} }),
	))
	defer consumer.Close()
	next := func() string { return string(consumer.PollRecords(t.Context(), 1).Records()[0].Value) }
	must(p.Append(records("old", "buffered")...)) // which keeps a fetch from finding the log shorter
	wantEqual(t, []string{next()}, "old")
	<-joined

	noError(t, p.TruncateAfter(-1))
	must(p.Append(records("new", "newer", "newest")...))
	consumer.ForceRebalance()
	<-joined
	wantEqual(t, []string{next()}, "new")
}
