package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

// listTimeout bounds a look at partitions' bounds that holds up other work.
const listTimeout = 10 * time.Second

// handleFetchError has a fetch tried again, or else ends the lease or the session. The
// lease is nil if the error is about no partition of the member's.
func (s *session) handleFetchError(at topicPartition, l *lease, cause error) {
	if group, ok := errors.AsType[*kgo.ErrGroupSession](cause); ok {
		if isPermanent(group.Err) && !isStaleGeneration(group.Err) && !errors.Is(group.Err, kerr.RebalanceInProgress) {
			s.fail(group.Err)
		} else {
			s.retryLogger.warn(cause)
		}
		return
	}
	err := fmt.Errorf("%s: %w", at, cause)
	switch {
	case isTransient(err):
		s.retryLogger.warn(err)
		if isUnknownTopic(err) {
			raise(s.doubted)
		}
		if l != nil {
			s.delay(l)
		}
	case l != nil:
		s.put(l, chunk{next: never, err: err})
	default:
		s.fail(err)
	}
}

// isTransient reports whether a fetch's error is the network's or a busy broker's. Any
// other, such as a bad checksum, would only be met again.
func isTransient(err error) bool {
	_, network := errors.AsType[net.Error](err)
	_, broker := errors.AsType[*kerr.Error](err)
	return (network || broker || errors.Is(err, io.EOF)) && !isPermanent(err) && !errors.Is(err, kerr.CorruptMessage)
}

// isUnknownTopic reports whether err is one that a deleted or replaced topic causes.
func isUnknownTopic(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.InconsistentTopicID)
}

// stopAtDivergence ends a partition whose new leader lacks records that the group has read.
func (s *session) stopAtDivergence(at topicPartition, loss *kgo.ErrDataLoss) {
	ctx, cancel := context.WithTimeout(s.ctx, listTimeout)
	defer cancel()
	s.checkTopics(ctx) // a replaced topic can look the same
	if l := s.leaseOf(at); l != nil && l.next != never && s.ctx.Err() == nil {
		err := fmt.Errorf("%s: %w: the cluster has lost the records from offset %d on, and the group has read to %d; reset its offset: %w",
			at, log.ErrOutOfRange, loss.ResetTo, loss.ConsumedTo, loss)
		s.put(l, chunk{next: never, err: err})
	}
}

// explainRanges finds out why leases' next offsets are out of range. Behind offsets that
// have been removed the client goes on, and it is for the holder to pass them or not.
func (s *session) explainRanges(leases []*lease) {
	if len(leases) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, listTimeout)
	defer cancel()
	var places []topicPartition
	for _, l := range leases {
		places = append(places, l.at)
	}
	starts, startErr := s.listOffsets(ctx, earliest, places...)
	ends, endErr := s.listOffsets(ctx, latest, places...)
	s.checkTopics(ctx) // where fetches go by name, a replaced topic looks the same
	err := errors.Join(startErr, endErr)
	if isPermanent(err) {
		s.fail(err)
	}
	if s.ctx.Err() != nil {
		return
	}
	resumed := map[string]map[int32]kgo.EpochOffset{}
	for _, l := range leases {
		bounds := &log.RangeError{Topic: l.at.topic, Partition: int(l.at.id), Offset: l.next, Start: starts[l.at], End: ends[l.at]}
		switch {
		case err == nil && l.next > bounds.End:
			s.put(l, chunk{next: never, err: bounds})
			continue
		case err == nil && l.next < bounds.Start:
			s.put(l, chunk{next: bounds.Start, err: bounds})
		default:
			s.retryLogger.warn(errors.Join(fmt.Errorf("%s, offset %d: %w", l.at, l.next, kerr.OffsetOutOfRange), err))
			s.delay(l)
		}
		if resumed[l.at.topic] == nil {
			resumed[l.at.topic] = map[int32]kgo.EpochOffset{}
		}
		resumed[l.at.topic][l.at.id] = kgo.EpochOffset{Epoch: noEpoch, Offset: l.next}
	}
	s.client.SetOffsets(resumed)
}
