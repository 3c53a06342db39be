package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

const (
	// chunkBytes is about what one Fetch returns, as it is from a store.
	chunkBytes = 32 << 10

	// never is the next offset of a chunk that cannot be passed.
	never = math.MaxInt64
)

// chunk is a stretch of a partition: its records, or why they cannot be had.
type chunk struct {
	recs  []log.Record
	next  int64
	bytes int
	err   error
}

// poll moves what the client has fetched to the leases, and never waits for a handler.
func (s *session) poll() {
	for s.ctx.Err() == nil {
		if fetches := s.client.PollFetches(s.ctx); s.ctx.Err() == nil {
			fetches.EachPartition(s.receive)
		}
		s.client.AllowRebalance()
	}
}

func (s *session) receive(p kgo.FetchTopicPartition) {
	at := topicPartition{p.Topic, p.Partition}
	s.mu.Lock()
	l := s.leases[at]
	s.mu.Unlock()
	if l != nil && l.next == never {
		return
	}
	if l != nil && len(p.Records) > 0 {
		s.put(l, chunksOf(p.Records)...)
	}
	if p.Err == nil {
		return
	}
	if group, ok := errors.AsType[*kgo.ErrGroupSession](p.Err); ok {
		if isPermanent(group.Err) && !isStaleGeneration(group.Err) && !errors.Is(group.Err, kerr.RebalanceInProgress) {
			s.fail(group.Err)
		} else {
			s.retryLogger.warn(p.Err)
		}
		return
	}
	switch err := fmt.Errorf("%s: %w", at, p.Err); {
	case errors.Is(err, kerr.OffsetOutOfRange):
		if l != nil {
			s.explainRange(l)
		}
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		s.retryLogger.warn(err)
		if _, err := s.width(s.ctx, p.Topic, 1); err != nil {
			s.fail(err)
		}
	case isTransient(err):
		s.retryLogger.warn(err)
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

// explainRange finds out why a lease's next offset is out of range. Behind offsets that
// have been removed the client goes on, and it is for the holder to pass them or not.
func (s *session) explainRange(l *lease) {
	ctx, cancel := context.WithTimeout(s.ctx, 10*time.Second)
	defer cancel()
	starts, startErr := s.listOffsets(ctx, earliest, l.at)
	ends, endErr := s.listOffsets(ctx, latest, l.at)
	bounds := &log.RangeError{Topic: l.at.topic, Partition: int(l.at.id), Offset: l.next, Start: starts[l.at], End: ends[l.at]}
	switch err := errors.Join(startErr, endErr); {
	case s.ctx.Err() != nil:
		return
	case isPermanent(err):
		s.fail(err)
	case err != nil:
		s.retryLogger.warn(err)
	case l.next < bounds.Start:
		s.put(l, chunk{next: bounds.Start, err: bounds})
	case l.next > bounds.End:
		s.put(l, chunk{next: never, err: bounds})
		return
	}
	s.client.SetOffsets(map[string]map[int32]kgo.EpochOffset{l.at.topic: {l.at.id: {Epoch: -1, Offset: l.next}}})
}

// chunksOf copies the records, which would otherwise each keep a whole response alive.
// Markers only move the offset.
func chunksOf(fetched []*kgo.Record) (chunks []chunk) {
	for len(fetched) > 0 {
		var c chunk
		n, payload := 0, 0
		for ; n < len(fetched) && c.bytes < chunkBytes; n++ {
			r := fetched[n]
			payload += len(r.Key) + len(r.Value)
			for _, h := range r.Headers {
				payload += len(h.Key) + len(h.Value)
			}
			c.bytes = payload + (n+1)*recordOverhead
		}
		arena := make([]byte, 0, payload)
		keep := func(b []byte) []byte {
			if b == nil {
				return nil
			}
			arena = append(arena, b...)
			return arena[len(arena)-len(b) : len(arena) : len(arena)]
		}
		c.recs, c.next = make([]log.Record, 0, n), fetched[n-1].Offset+1
		for _, r := range fetched[:n] {
			if r.Attrs.IsControl() {
				continue
			}
			rec := log.Record{Offset: r.Offset, Key: keep(r.Key), Value: keep(r.Value)}
			if r.Timestamp.UnixMilli() >= 0 {
				rec.Time = r.Timestamp
			}
			for _, h := range r.Headers {
				rec.Headers = append(rec.Headers, log.Header{Key: strings.Clone(h.Key), Value: keep(h.Value)})
			}
			c.recs = append(c.recs, rec)
		}
		chunks, fetched = append(chunks, c), fetched[n:]
	}
	return chunks
}
