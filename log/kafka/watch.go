package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

// watchEvery is how often a session looks for what its client does not report.
const watchEvery = 5 * time.Second

// watch notices topics that are deleted, replaced or widened, and warns of a member that gets
// nowhere, whatever the cause.
func (s *session) watch() {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	var stalls stallWatch
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.doubted:
			s.checkTopics(s.ctx)
		case <-tick.C:
			s.checkTopics(s.ctx)
			stalls.check(s)
		}
	}
}

// checkTopics ends the session if one of its topics is not the one that it began with.
func (s *session) checkTopics(ctx context.Context) {
	s.directory.forget()
	var partitions int64
	for topic, id := range s.topicIDs {
		t, err := s.find(ctx, topic, 1)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, log.ErrNotFound):
			s.fail(err)
			s.abandon(topic)
		case err != nil:
			s.fail(err)
		case topicID(t.TopicID).replaces(id):
			s.retryLogger.logger.Warn("kafka: a topic was deleted and created again, so the member joins anew", "topic", topic)
			s.fail(errRejoin)
			s.abandon(topic)
		}
		partitions += int64(len(t.Partitions))
	}
	// By itself the client looks for new partitions only every five minutes.
	if before := s.partitions.Swap(partitions); before != partitions {
		s.client.ForceMetadataRefresh()
	}
}

// abandon ends a topic's leases without a commit, which could land on its successor.
func (s *session) abandon(topic string) {
	for _, l := range s.held() {
		if l.at.topic == topic {
			l.abandon()
		}
	}
}

// stallWatch warns once of each stall that lasts from one check to the next.
type stallWatch struct {
	checksWithoutLease int
	behind             map[topicPartition]stall // at the last check
}

type stall struct {
	offset int64
	checks int
}

func (w *stallWatch) check(s *session) {
	w.checksWithoutLease++
	if len(s.held()) > 0 {
		w.checksWithoutLease = 0
	}
	if w.checksWithoutLease == 2 {
		s.retryLogger.logger.Warn("kafka: the member has no partition: the group has too many members, is rebalancing, or its coordinator is not serving it")
	}

	ctx, cancel := context.WithTimeout(s.ctx, listTimeout)
	defer cancel()
	awaited := s.awaitedOffsets()
	ends, err := s.listOffsets(ctx, lastStable, slices.Collect(maps.Keys(awaited))...)
	if err != nil && s.ctx.Err() == nil {
		s.retryLogger.warn(err)
	}
	behind := map[topicPartition]stall{}
	for at, end := range ends {
		now := stall{offset: awaited[at], checks: 1}
		if now.offset >= end {
			continue
		}
		if before := w.behind[at]; before.offset == now.offset {
			now.checks += before.checks
		}
		if now.checks == 2 {
			s.retryLogger.warnOf("kafka: a partition's records are not arriving", fmt.Errorf("%s stands at offset %d, and ends at %d", at, now.offset, end))
		}
		behind[at] = now
	}
	w.behind = behind
}

// awaitedOffsets returns the next offset of each partition that has nothing left to hand over.
func (s *session) awaitedOffsets() map[topicPartition]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	offsets := map[topicPartition]int64{}
	for at, l := range s.leases {
		if len(l.chunks) == 0 {
			offsets[at] = l.next
		}
	}
	return offsets
}
