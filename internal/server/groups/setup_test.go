package groups

import (
	"context"
	"log/slog"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/logtest"
)

const (
	session   = 10 * time.Second
	rebalance = time.Minute
)

// world is a coordinator on a store with the topic "t", of two partitions with ten records each.
type world struct {
	*testing.T
	*Coordinator
	disk   *logtest.Disk
	client *access.Client
	topic  *log.Topic
	group  *log.Group // "g"
}

// inWorld runs a test on synctest's clock, and checks that nothing is held afterwards.
func inWorld(t *testing.T, cfg log.Config, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, disk: logtest.NewDisk()}
		defer func() { w.ok(w.disk.Close()) }()
		w.open(log.Options{})
		defer w.close()
		w.fill(cfg)
		test(w)
	})
}

func (w *world) open(opts log.Options) {
	opts.Logger = slog.New(slog.DiscardHandler)
	s, err := w.disk.Open(opts)
	w.ok(err)
	w.Coordinator, w.client = New(s, opts.Logger), &access.Client{ID: "test", Host: "host", Store: s}
	w.topic, _ = s.Topic("t") // if it is there
	w.group, err = s.Group("g")
	w.ok(err)
}

func (w *world) close() {
	w.Close()
	w.wantIdle()
	w.ok(w.store.Close())
}

func (w *world) wantIdle() {
	w.Helper()
	w.equal("groups held", w.countActive(), 0)
	w.equal("bytes held", w.memory.used.Load(), int64(0))
}

func (w *world) fill(cfg log.Config) {
	cfg.Partitions = 2
	var err error
	w.topic, err = w.store.EnsureTopic("t", cfg)
	w.ok(err)
	for _, p := range w.topic.Partitions() {
		_, err = p.Append(make([]log.Record, 10)...)
		w.ok(err)
	}
}

func (w *world) partition(id int) *log.Partition { return w.topic.Partitions()[id] }

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) wantCode(what string, got int16, want *kerr.Error) {
	w.Helper()
	w.equal(what, kerr.TypedErrorForCode(got), want)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// peer is a client in a group.
type peer struct {
	*world
	req        kmsg.JoinGroupRequest
	generation int32
}

func (w *world) newPeer(protocols ...string) *peer {
	p := &peer{world: w, generation: -1, req: kmsg.JoinGroupRequest{
		Version: 9, Group: "g", ProtocolType: consumerType,
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalance.Milliseconds()),
	}}
	if protocols == nil {
		protocols = []string{"range"}
	}
	for _, name := range protocols {
		subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}
		p.req.Protocols = append(p.req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	return p
}

// start returns once a request has been answered or is waiting.
func start[Response any](request func() Response) <-chan Response {
	answer := make(chan Response, 1)
	go func() { answer <- request() }()
	synctest.Wait()
	return answer
}

func (p *peer) startJoin(ctx context.Context) <-chan *kmsg.JoinGroupResponse {
	req := p.req
	return start(func() *kmsg.JoinGroupResponse { return p.Join(ctx, p.client, &req) })
}

func (p *peer) joined(answer <-chan *kmsg.JoinGroupResponse) *kmsg.JoinGroupResponse {
	p.Helper()
	resp := <-answer
	p.wantCode("join", resp.ErrorCode, nil)
	p.req.MemberID, p.generation = resp.MemberID, resp.Generation
	return resp
}

func (p *peer) join() *kmsg.JoinGroupResponse {
	p.Helper()
	return p.joined(p.startJoin(p.Context()))
}

func (p *peer) tryJoin() int16 { return (<-p.startJoin(p.Context())).ErrorCode }

// startSync gives the peers the partitions in turn.
func (p *peer) startSync(peers ...*peer) <-chan *kmsg.SyncGroupResponse {
	req := &kmsg.SyncGroupRequest{Group: p.req.Group, MemberID: p.req.MemberID, InstanceID: p.req.InstanceID, Generation: p.generation}
	for i, to := range peers {
		topic := kmsg.ConsumerMemberAssignmentTopic{Topic: "t"}
		for id := i; id < 2; id += len(peers) {
			topic.Partitions = append(topic.Partitions, int32(id))
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{topic}}
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: to.req.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return start(func() *kmsg.SyncGroupResponse { return p.Sync(p.Context(), p.client, req) })
}

func (p *peer) assigned(answer <-chan *kmsg.SyncGroupResponse) (partitions []int32) {
	p.Helper()
	resp := <-answer
	p.wantCode("sync", resp.ErrorCode, nil)
	var assignment kmsg.ConsumerMemberAssignment
	p.ok(assignment.ReadFrom(resp.MemberAssignment))
	for _, t := range assignment.Topics {
		partitions = append(partitions, t.Partitions...)
	}
	return partitions
}

// joinAlone returns the partitions that p gets.
func (p *peer) joinAlone() []int32 {
	p.Helper()
	p.join()
	return p.assigned(p.startSync(p))
}

func (w *world) alone() *peer {
	w.Helper()
	p := w.newPeer()
	p.joinAlone()
	return p
}

// admit has a second member join the group that p leads.
func (p *peer) admit(other *peer) {
	p.Helper()
	joining := other.startJoin(p.Context())
	p.wantCode("heartbeat", p.heartbeat(), kerr.RebalanceInProgress)
	p.join()
	other.joined(joining)
	syncing := other.startSync()
	p.equal("the leader's partitions", p.assigned(p.startSync(p, other)), []int32{0})
	p.equal("the other's partitions", other.assigned(syncing), []int32{1})
}

func (w *world) pair() (leader, follower *peer) {
	w.Helper()
	leader, follower = w.alone(), w.newPeer()
	leader.admit(follower)
	return leader, follower
}

func (p *peer) heartbeat() int16 {
	req := &kmsg.HeartbeatRequest{Group: p.req.Group, MemberID: p.req.MemberID, InstanceID: p.req.InstanceID, Generation: p.generation}
	return p.Heartbeat(p.Context(), p.client, req).ErrorCode
}

func (p *peer) leave() {
	p.Helper()
	p.wantCode("leave", p.Leave(p.Context(), p.client, &kmsg.LeaveGroupRequest{Group: p.req.Group, MemberID: p.req.MemberID}).ErrorCode, nil)
}

// commitWith commits an offset for each partition from 0 on, and returns the codes.
func (p *peer) commitWith(metadata string, offsets ...int64) (codes []int16) {
	topic := kmsg.OffsetCommitRequestTopic{Topic: "t"}
	for id, offset := range offsets {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: int32(id), Offset: offset, Metadata: &metadata})
	}
	req := &kmsg.OffsetCommitRequest{
		Group: p.req.Group, MemberID: p.req.MemberID, InstanceID: p.req.InstanceID, Generation: p.generation, Topics: []kmsg.OffsetCommitRequestTopic{topic},
	}
	for _, result := range p.Commit(p.Context(), p.client, req).Topics[0].Partitions {
		codes = append(codes, result.ErrorCode)
	}
	return codes
}

func (p *peer) wantCommit(want *kerr.Error, offsets ...int64) {
	p.Helper()
	for _, code := range p.commitWith("", offsets...) {
		p.wantCode("commit", code, want)
	}
}

func (w *world) fetch() []kmsg.OffsetFetchResponseTopicPartition {
	w.Helper()
	req := &kmsg.OffsetFetchRequest{Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0, 1}}}}
	resp := w.FetchOffsets(w.Context(), w.client, req)
	w.wantCode("fetch", resp.ErrorCode, nil)
	return resp.Topics[0].Partitions
}

func (w *world) wantOffsets(first, second int64) {
	w.Helper()
	got := w.fetch()
	w.equal("offsets", []int64{got[0].Offset, got[1].Offset}, []int64{first, second})
}

func (w *world) described() kmsg.DescribeGroupsResponseGroup {
	return w.Describe(w.Context(), w.client, &kmsg.DescribeGroupsRequest{Groups: []string{"g"}}).Groups[0]
}

func (w *world) wantPhase(want phase, members int) {
	w.Helper()
	got := w.described()
	w.equal("state", got.State, string(want))
	w.equal("members", len(got.Members), members)
}

func (w *world) deleteGroup() int16 {
	return w.Delete(w.Context(), w.client, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode
}
