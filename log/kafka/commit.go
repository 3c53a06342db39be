package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

// Commit tries until the partition is lost, or once the session has ended, for as long
// as the cluster is taking commits.
func (l *lease) Commit(p log.Progress) error {
	s := l.session
	ctx, cancel := context.WithCancel(l.lostCtx)
	defer cancel()
	defer context.AfterFunc(s.ctx, func() {
		s.committer.taken.awaitSilence(ctx)
		cancel()
	})()
	offset := kgo.EpochOffset{Epoch: s.epochAt(l, p.Offset), Offset: p.Offset}
	var pause backoff
	for ctx.Err() == nil {
		// While a rebalance waits for this lease, the client cannot notice that it is lost.
		awaited := l.revoked.Err() != nil
		metadata := encodeProgress(p, s.topicIDs[l.at.topic], l.metadataBytes)
		err := s.committer.commit(ctx, l.at, offset, metadata)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
		case metadata != "" && (errors.Is(err, kerr.OffsetMetadataTooLarge) || errors.Is(err, kerr.InvalidCommitOffsetSize)):
			l.metadataBytes = len(metadata) / 2
			continue
		case isStaleGeneration(err) && awaited:
			l.lose()
		case (isStaleGeneration(err) || errors.Is(err, kerr.RebalanceInProgress)) && pause.delay < time.Second: // as in any rebalance
		case isPermanent(err) && !isStaleGeneration(err) && !errors.Is(err, kerr.RebalanceInProgress):
			return err
		default:
			s.retryLogger.warn(fmt.Errorf("committing %s: %w", l.at, err))
			if isUnknownTopic(err) {
				raise(s.doubted)
			}
		}
		_ = pause.wait(ctx)
	}
	if l.lostCtx.Err() != nil {
		return l.lost()
	}
	return fmt.Errorf("the cluster has not taken the commit, nor any other for %v since the stop", maxSilence)
}

func (s *session) epochAt(l *lease, offset int64) int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return l.epochs.advance(offset)
}
