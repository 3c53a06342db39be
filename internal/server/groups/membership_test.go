package groups

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
)

func TestARebalanceFencesTheGenerationBefore(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.pair()
		stale := *a
		b.leave()
		a.wantCommit(nil, 3) // on its way into the rebalance
		a.join()
		a.wantCommit(kerr.RebalanceInProgress, 4)
		w.equal("partitions", a.assigned(a.startSync(a)), []int32{0, 1})
		stale.wantCommit(kerr.IllegalGeneration, 5)
		w.wantCode("a stale heartbeat", stale.heartbeat(), kerr.IllegalGeneration)
		b.wantCommit(kerr.UnknownMemberID, 6)
		w.wantOffsets(3, -1)
		a.leave()
		w.wantPhase(empty, 0)
		w.wantIdle()
	})
}

func TestOnlyNewsMakesAFollowersJoinARebalance(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.pair()
		w.equal("generation", b.join().Generation, a.generation)
		w.wantPhase(stable, 2)
		owning := kmsg.ConsumerMemberMetadata{Version: 2, Topics: []string{"t"}, Generation: b.generation} // as a cooperative member says
		b.req.Protocols[0].Metadata = owning.AppendTo(nil)
		a.admit(b)
	})
}

func TestASilentMemberExpires(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.pair()
		pass(session - time.Millisecond)
		w.wantCode("in time", a.heartbeat(), nil)
		pass(time.Millisecond)
		w.wantCode("the other's", a.heartbeat(), kerr.RebalanceInProgress)
		w.wantCode("too late", b.heartbeat(), kerr.UnknownMemberID)
		pass(session)
		w.wantIdle()
	})
}

// dawdle sends only heartbeats, until the time is up.
func (p *peer) dawdle() {
	for range rebalance / time.Second {
		if p.heartbeat() == kerr.UnknownMemberID.Code {
			p.Fatal("removed too early")
		}
		pass(time.Second)
	}
	p.wantCode("heartbeat", p.heartbeat(), kerr.UnknownMemberID)
}

func TestAMemberThatDoesNotJoinAgainIsRemoved(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.alone(), w.newPeer()
		joining := b.startJoin(w.Context())
		a.dawdle()
		w.equal("members", len(b.joined(joining).Members), 1)
	})
}

func TestALeaderThatDoesNotAssignIsRemoved(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.alone(), w.newPeer()
		joining := b.startJoin(w.Context())
		a.join()
		b.joined(joining)
		syncing := b.startSync()
		a.dawdle()
		w.wantCode("sync", (<-syncing).ErrorCode, kerr.RebalanceInProgress)
		w.equal("partitions", b.joinAlone(), []int32{0, 1})
	})
}

func TestAClientVanishesDuringItsJoin(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.pair()
		ctx, vanish := context.WithCancel(w.Context())
		fresh, known := w.newPeer().startJoin(ctx), b.startJoin(ctx)
		vanish()
		<-fresh
		<-known
		w.wantPhase(preparing, 2)
		began := time.Now()
		w.equal("members", len(a.join().Members), 1)
		w.equal("wait", time.Since(began), session)
	})
}

func TestCloseAnswersThoseWhoWait(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		w.alone()
		joining := w.newPeer().startJoin(w.Context())
		w.Close()
		w.wantCode("waiting", (<-joining).ErrorCode, kerr.CoordinatorNotAvailable)
		w.wantCode("later", w.newPeer().tryJoin(), kerr.CoordinatorNotAvailable)
	})
}

func TestAPowerCutKeepsCommitsAndFencesMembers(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		old := w.alone()
		w.equal("codes", old.commitWith("m\xff", 4), []int16{0})
		w.disk.PowerCut()
		w.close()
		w.open(log.Options{})
		w.equal("generation", w.alone().generation, old.generation)
		old.wantCommit(kerr.UnknownMemberID, 9, 9)
		w.wantCode("join", old.tryJoin(), kerr.UnknownMemberID)
		w.wantOffsets(4, -1)
		w.equal("metadata", *w.fetch()[0].Metadata, "m\xff")
	})
}

func TestMembersAgreeOnAProtocol(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a := w.newPeer("cooperative-sticky", "range")
		a.joinAlone()
		w.equal("protocol", w.described().Protocol, "cooperative-sticky")
		w.wantCode("none in common", w.newPeer("roundrobin").tryJoin(), kerr.InconsistentGroupProtocol)
		worker := w.newPeer()
		worker.req.ProtocolType = "connect"
		w.wantCode("another type", worker.tryJoin(), kerr.InconsistentGroupProtocol)
		a.admit(w.newPeer("roundrobin", "range"))
		w.equal("protocol", w.described().Protocol, "range")
	})
}

func TestAStaticMemberRestartsWithoutARebalance(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.newPeer(), w.newPeer()
		a.req.InstanceID, b.req.InstanceID = new("a"), new("b")
		a.joinAlone()
		a.admit(b)
		for i, p := range []*peer{a, b} {
			old := *p
			p.req.MemberID = ""
			w.equal("skips the assignment", p.join().SkipAssignment, p == a)
			w.equal("partitions", p.assigned(p.startSync()), []int32{int32(i)})
			w.equal("generation", p.generation, old.generation)
			old.wantCommit(kerr.FencedInstanceID, 1)
		}
		b.req.MemberID = ""
		b.req.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{Topics: []string{"t", "u"}}).AppendTo(nil)
		a.admit(b)

		leave := &kmsg.LeaveGroupRequest{Version: 3, Group: "g", Members: []kmsg.LeaveGroupRequestMember{{InstanceID: new("b")}, {InstanceID: new("c")}}}
		left := w.Leave(w.Context(), w.client, leave).Members
		w.equal("codes", []int16{left[0].ErrorCode, left[1].ErrorCode}, []int16{0, kerr.UnknownMemberID.Code})
		w.wantPhase(preparing, 1)
	})
}

func TestAPausedGroupGetsNoPartitions(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a := w.alone()
		w.ok(w.group.Pause())
		w.wantCode("heartbeat", a.heartbeat(), kerr.RebalanceInProgress)
		w.equal("partitions", a.joinAlone(), []int32(nil))
		w.wantCode("heartbeat", a.heartbeat(), nil)
		a.wantCommit(nil, 2, 2)
		w.ok(w.group.Resume())
		w.wantCode("heartbeat", a.heartbeat(), kerr.RebalanceInProgress)
		w.equal("partitions", a.joinAlone(), []int32{0, 1})
	})
}

func TestARemovedMemberGivesUpItsPartitionsBeforeItGetsAny(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a := w.alone()
		own := func(partitions ...int32) {
			subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{"t"}}
			subscription.OwnedPartitions = []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "t", Partitions: partitions}}
			a.req.Protocols[0].Metadata = subscription.AppendTo(nil)
		}
		own(0, 1)
		w.equal("partitions that a member keeps", a.joinAlone(), []int32{0, 1})
		w.ok(w.partition(0).TruncateAfter(3))
		w.wantCode("join", a.tryJoin(), kerr.UnknownMemberID)
		a.req.MemberID = ""
		for range 2 {
			w.equal("partitions while it has old ones", a.joinAlone(), []int32(nil))
			a.wantCommit(kerr.RebalanceInProgress, 4, 4)
			w.wantCode("heartbeat", a.heartbeat(), kerr.RebalanceInProgress)
		}
		own()
		w.equal("partitions", a.joinAlone(), []int32{0, 1})
		a.wantCommit(nil, 4, 4)
	})
}

func TestJoinsBeyondALimit(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*peer)
		want   *kerr.Error
	}{
		"no name":       {func(p *peer) { p.req.Group = "" }, kerr.InvalidGroupID},
		"not UTF-8":     {func(p *peer) { p.req.Group = "\xff" }, kerr.InvalidGroupID},
		"the scheduler": {func(p *peer) { p.req.Group = "furrow.schedule" }, kerr.GroupAuthorizationFailed},
		"no session":    {func(p *peer) { p.req.SessionTimeoutMillis = 0 }, kerr.InvalidSessionTimeout},
		"no protocol":   {func(p *peer) { p.req.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"subscription":  {func(p *peer) { p.req.Protocols[0].Metadata = make([]byte, maxMemberBytes) }, kerr.GroupMaxSizeReached},
		"members":       {func(p *peer) { p.limits.members = 1 }, kerr.GroupMaxSizeReached},
		"groups":        {func(p *peer) { p.limits.groups, p.req.Group = 1, "h" }, kerr.GroupMaxSizeReached},
		"stored bytes":  {func(p *peer) { p.limits.storedBytes, p.req.Group = 1, "h" }, kerr.GroupMaxSizeReached},
		"held bytes":    {func(p *peer) { p.memory.limit = 2 * bytesForEachMember }, kerr.GroupMaxSizeReached},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, log.Config{}, func(w *world) {
				a, b := w.alone(), w.newPeer()
				c.change(b)
				w.wantCode("join", b.tryJoin(), c.want)
				w.wantCode("the other's heartbeat", a.heartbeat(), nil)
				a.wantCommit(nil, 1, 1)
			})
		})
	}
}
