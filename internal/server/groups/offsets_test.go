package groups

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestEachPartitionOfACommitHasItsOutcome(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a := w.alone()
		w.equal("codes", a.commitWith("", 10, 11, 0), []int16{0, kerr.OffsetOutOfRange.Code, kerr.UnknownTopicOrPartition.Code})
		w.wantOffsets(10, -1)
		w.equal("codes", a.commitWith("back", -1, 0), []int16{kerr.OffsetOutOfRange.Code, 0})
		a.wantCommit(nil, 2)
		w.equal("codes", a.commitWith(strings.Repeat("x", 4097), 3), []int16{kerr.OffsetMetadataTooLarge.Code})
		w.wantOffsets(2, 0)
		lags, err := w.group.Lag()
		w.ok(err)
		w.equal("lag", []int64{lags[0].Records, lags[1].Records}, []int64{8, 10})

		w.limits.storedBytes = 1
		w.equal("codes", a.commitWith("over", 5, 5), []int16{kerr.OffsetMetadataTooLarge.Code, 0})
		outsider := w.newPeer()
		outsider.req.Group = "h"
		outsider.wantCommit(kerr.PolicyViolation, 1)
	})
}

func TestAResetIsACommitWithoutMetadata(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		w.newPeer().commitWith("old", 4)
		w.wantOffsets(4, -1)
		w.equal("metadata", *w.fetch()[0].Metadata, "old")
		w.ok(w.group.Reset(w.partition(0), 4))
		w.ok(w.group.Reset(w.partition(1), log.Oldest))
		w.wantOffsets(4, 0)
		w.equal("metadata", *w.fetch()[0].Metadata, "")
	})
}

func TestAGroupIsInUseOnOneSideAtATime(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		claims, err := w.group.Claim(w.partition(0))
		w.ok(err)
		w.ok(claims[0].Commit(log.Progress{Offset: 2, Finished: []log.OffsetRange{{First: 6, Next: 8}}}))
		outsider := w.newPeer()
		w.wantCode("join", w.newPeer().tryJoin(), kerr.InconsistentGroupProtocol)
		w.wantCode("delete", w.deleteGroup(), kerr.NonEmptyGroup)
		outsider.wantCommit(kerr.UnknownMemberID, 9)
		w.wantPhase(stable, 0)
		claims[0].Release()

		a := w.alone()
		w.wantOffsets(2, 0)
		a.wantCommit(nil, 4)
		outsider.wantCommit(kerr.UnknownMemberID, 9)
		w.wantCode("delete", w.deleteGroup(), kerr.NonEmptyGroup)
		other, err := w.store.EnsureTopic("u", log.Config{})
		w.ok(err)
		_, err = w.group.Claim(other.Partitions()...)
		for _, err := range []error{err, w.group.Reset(w.partition(0), 0), w.store.DeleteGroup("g")} {
			w.equal("a conflict", errors.Is(err, log.ErrConflict), true)
		}
		pass(session)

		claims, err = w.group.Claim(w.partition(0))
		w.ok(err)
		w.equal("progress", claims[0].Progress(), log.Progress{Offset: 4, Finished: []log.OffsetRange{{First: 6, Next: 8}}})
		claims[0].Release()
		outsider.wantCommit(nil, 1, 1)
		w.wantOffsets(1, 1)
		w.wantCode("delete", w.deleteGroup(), nil)
		w.wantCode("delete again", w.deleteGroup(), kerr.GroupIDNotFound)
	})
}

func TestMembersLoseTheirPlacesWhenTheLogMoves(t *testing.T) {
	for name, c := range map[string]struct {
		move          func(*world)
		first, second int64
	}{
		"truncated": {func(w *world) {
			w.ok(w.partition(0).TruncateAfter(2))
			w.fill(log.Config{})
		}, 3, 5},
		"reset": {func(w *world) {
			g, err := w.stored("g")
			w.ok(err)
			w.ok(g.ResetRunning(store.PartitionBehind(w.partition(0)), 1))
		}, 1, 5},
		"created again": {func(w *world) {
			w.ok(w.store.DeleteTopic("t"))
			w.fill(log.Config{})
		}, -1, -1},
	} {
		for _, byHeartbeat := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				inWorld(t, log.Config{}, func(w *world) {
					a, b := w.pair()
					a.wantCommit(nil, 5, 5)
					c.move(w)
					if byHeartbeat {
						w.wantCode("heartbeat", b.heartbeat(), kerr.UnknownMemberID)
					}
					a.wantCommit(kerr.UnknownMemberID, 9, 9)
					w.wantIdle()
					a = w.alone()
					w.wantOffsets(c.first, c.second)
					a.wantCommit(nil, 9, 9)
				})
			})
		}
	}
}

func TestADeletedTopicLeavesTheMembersAlone(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a := w.alone()
		w.ok(w.store.DeleteTopic("t"))
		a.wantCommit(kerr.UnknownTopicOrPartition, 1)
		w.wantCode("heartbeat", a.heartbeat(), nil)
		w.wantOffsets(-1, -1)
	})
}

func (w *world) wantStart(want int64) {
	w.Helper()
	pass(3 * time.Second)
	start, _ := w.partition(0).Bounds()
	w.equal("start", start, want)
}

func (w *world) deleteOffsets(partitions ...int32) int16 {
	topic := kmsg.OffsetDeleteRequestTopic{Topic: "t"}
	for _, id := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: id})
	}
	resp := w.DeleteOffsets(w.Context(), w.client, &kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{topic}})
	if resp.ErrorCode != 0 {
		return resp.ErrorCode
	}
	return resp.Topics[0].Partitions[0].ErrorCode
}

func TestAGroupHoldsRetentionBackFromItsFirstAssignment(t *testing.T) {
	inWorld(t, log.Config{RetainUntilConsumed: true}, func(w *world) {
		w.alone().leave()
		fast := w.newPeer()
		fast.req.Group = "fast"
		fast.wantCommit(nil, 10, 10)
		w.wantStart(0)
		a := w.alone()
		w.wantOffsets(-1, -1)
		a.wantCommit(nil, 4, 4)
		w.wantStart(4)
		w.wantCode("subscribed", w.deleteOffsets(0), kerr.GroupSubscribedToTopic)
		a.leave()
		w.wantCode("one", w.deleteOffsets(0), nil)
		w.wantOffsets(-1, 4)
		w.wantStart(4)
		w.wantCode("the last", w.deleteOffsets(1), nil)
		w.wantStart(10)
		w.wantCode("none", w.deleteOffsets(1), kerr.GroupIDNotFound)
	})
}

func TestAGroupThatNeverCommitsLeavesNothing(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a := w.alone()
		_, err := w.group.Lag()
		w.ok(err)
		a.leave()
		w.wantPhase(dead, 0)
	})
}

func TestListingsShowWhatTheClientMaySee(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a := w.alone()
		a.wantCommit(nil, 3)
		w.ok(w.topic.AddPartitions(1))
		for _, name := range []string{"idle", "secret"} {
			outsider := w.newPeer()
			outsider.req.Group = name
			outsider.wantCommit(nil, 1)
		}
		all := func() []kmsg.OffsetFetchResponseTopic {
			return w.FetchOffsets(w.Context(), w.client, &kmsg.OffsetFetchRequest{Group: "g"}).Topics
		}
		found := all()[0].Partitions
		w.equal("offsets", [][2]int64{{int64(found[0].Partition), found[0].Offset}, {int64(found[1].Partition), found[1].Offset}}, [][2]int64{{0, 3}, {2, 0}})

		w.client.Policy = func(_ *access.Client, _ access.Operation, topic, group string) bool {
			return topic == "" && group != "secret"
		}
		w.equal("topics", len(all()), 0)
		w.equal("hidden offset", w.fetch()[0].Offset, int64(-1))
		a.wantCommit(kerr.TopicAuthorizationFailed, 4)
		list := func(states ...string) (names []string) {
			for _, g := range w.List(w.Context(), w.client, &kmsg.ListGroupsRequest{StatesFilter: states}).Groups {
				names = append(names, g.Group+" "+g.GroupState)
			}
			return names
		}
		w.equal("all", list(), []string{"g Stable", "idle Empty"})
		w.equal("filtered", list("EMPTY"), []string{"idle Empty"})
	})
}

func TestAReadOnlyStoreOnlyAnswers(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		w.newPeer().wantCommit(nil, 3)
		w.close()
		w.open(log.Options{ReadOnly: true})
		w.wantOffsets(3, -1)
		w.wantPhase(empty, 0)
		w.wantCode("join", w.newPeer().tryJoin(), kerr.PolicyViolation)
		w.newPeer().wantCommit(kerr.PolicyViolation, 4)
		w.wantCode("delete", w.deleteGroup(), kerr.PolicyViolation)
	})
}

func TestAGroupDrainsAFullStore(t *testing.T) {
	inWorld(t, log.Config{RetainUntilConsumed: true}, func(w *world) {
		w.close()
		w.open(log.Options{MaxBytes: 8 << 20})
		var err error
		for err == nil {
			_, err = w.partition(0).Append(log.Record{Value: make([]byte, 64<<10)})
		}
		w.equal("full", errors.Is(err, log.ErrFull), true)
		_, end := w.partition(0).Bounds()
		w.alone().wantCommit(nil, end)
		w.wantStart(end)
	})
}

func TestWhatTheProcessHasBegunIsNotLeftToAClientsPolicy(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		w.newPeer().wantCommit(nil, 3)
		w.wantOffsets(3, -1)
		claims, err := w.group.Claim(w.partition(1))
		w.ok(err)
		claims[0].Release()
		w.wantOffsets(3, 0)
	})
}

func TestNoClientGetsInWhileAMemberHasNoClaim(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		m, err := consumer.Join(w.store, "g", "t")
		w.ok(err)
		released := 0
		for lease, err := range m.Leases(w.Context()) {
			w.ok(err)
			lease.Release()
			released++
			if released == 2 {
				w.wantCode("join", w.newPeer().tryJoin(), kerr.InconsistentGroupProtocol)
				w.newPeer().wantCommit(kerr.UnknownMemberID, 3)
				break
			}
		}
		w.newPeer().wantCommit(nil, 3)
		w.ok(m.Close())
	})
}

func TestMembersCommitSideBySide(t *testing.T) {
	inWorld(t, log.Config{}, func(w *world) {
		a, b := w.pair()
		var committing sync.WaitGroup
		for _, p := range []*peer{a, b} {
			committing.Go(func() {
				for i := range int64(50) {
					if codes := p.commitWith("", i%10, i%10); codes[0] != 0 || codes[1] != 0 || p.heartbeat() != 0 {
						w.Errorf("commit %d or the heartbeat after it has failed: %v", i, codes)
					}
				}
			})
		}
		committing.Wait()
		w.wantOffsets(9, 9)
	})
}
