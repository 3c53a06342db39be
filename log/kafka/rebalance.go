package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The client calls noteCommits and then assign for partitions that it has gained, and
// revoke or lose for those that go. No two of the calls overlap.

func (s *session) noteCommits(_ context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	s.fetched = map[topicPartition]string{}
	for _, g := range resp.Groups {
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				// The client would go on without the partition.
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return fmt.Errorf("reading the offset of %s: %w", topicPartition{t.Topic, p.Partition}, err)
				}
				if p.Offset >= 0 && p.Metadata != nil {
					s.fetched[topicPartition{t.Topic, p.Partition}] = *p.Metadata
				}
			}
		}
	}
	return nil
}

// assign makes the leases, each with the exact offset at which the client begins.
func (s *session) assign(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	var fresh []topicPartition
	for topic, partitions := range offsets {
		for id, offset := range partitions {
			at := topicPartition{topic, id}
			if s.topicIDs[topic].replaces(committedTopic(offset.EpochOffset().Offset, s.fetched[at])) {
				s.retryLogger.warnOf("kafka: a commit is for an earlier topic of the same name", fmt.Errorf("%s starts at its oldest record", at))
				delete(s.fetched, at)
				fresh = append(fresh, at)
			} else if offset.EpochOffset().Offset < 0 {
				fresh = append(fresh, at)
			}
		}
	}
	err := s.retry(ctx, func() error {
		starts, err := s.listOffsets(ctx, earliest, fresh...)
		for at, start := range starts {
			offsets[at.topic][at.id] = kgo.NoResetOffset().At(start).WithEpoch(noEpoch)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, nil
	}
	for topic, partitions := range offsets {
		for id, offset := range partitions {
			at := topicPartition{topic, id}
			from := offset.EpochOffset()
			l := newLease(s, at, decodeProgress(from.Offset, s.fetched[at]), from.Epoch)
			s.leases[at], s.offers = l, append(s.offers, l)
			s.holders++
		}
	}
	raise(s.offered)
	return offsets, nil
}

// revoke holds the rebalance up until the partitions' work has drained and is committed.
func (s *session) revoke(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	s.takeBack(partitions, func(l *lease) { l.revoke() })
}

// lose also waits, so that no handler of the old lease runs beside those of a new one.
func (s *session) lose(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	s.takeBack(partitions, (*lease).lose)
}

func (s *session) takeBack(partitions map[string][]int32, tell func(*lease)) {
	var leases []*lease
	s.mu.Lock()
	for topic, ids := range partitions {
		for _, id := range ids {
			if l := s.leases[topicPartition{topic, id}]; l != nil {
				leases = append(leases, l)
			}
		}
	}
	s.mu.Unlock()
	for _, l := range leases {
		tell(l)
	}
	for _, l := range leases {
		<-l.released
	}
}

// isStaleGeneration reports whether err says that the group has gone on without the member.
func isStaleGeneration(err error) bool {
	return errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) ||
		errors.Is(err, kerr.StaleMemberEpoch) || errors.Is(err, kerr.FencedMemberEpoch)
}

// raise wakes whoever waits on a channel with room for one.
func raise(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
