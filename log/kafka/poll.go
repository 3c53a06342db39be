package kafka

import (
	"errors"
	"math"
	"slices"
	"strings"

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
			s.receive(fetches)
		}
		s.client.AllowRebalance()
	}
}

func (s *session) receive(fetches kgo.Fetches) {
	// The client goes on behind a divergence, and those records must not be taken.
	fetches.EachError(func(topic string, id int32, err error) {
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
			s.stopAtDivergence(topicPartition{topic, id}, loss)
		}
	})
	var outOfRange []*lease
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		at := topicPartition{p.Topic, p.Partition}
		l := s.leaseOf(at)
		if l != nil && l.next == never || s.ctx.Err() != nil {
			return
		}
		if l != nil && len(p.Records) > 0 {
			s.accept(l, p.Records)
		}
		switch {
		case p.Err == nil:
		case !errors.Is(p.Err, kerr.OffsetOutOfRange):
			s.handleFetchError(at, l, p.Err)
		case l != nil && !slices.Contains(outOfRange, l):
			outOfRange = append(outOfRange, l)
		}
	})
	s.explainRanges(outOfRange)
}

func (s *session) leaseOf(at topicPartition) *lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leases[at]
}

func (s *session) accept(l *lease, recs []*kgo.Record) {
	l.pause = backoff{}
	s.mu.Lock()
	for _, r := range recs {
		l.epochs.add(r.Offset+1, r.LeaderEpoch)
	}
	s.mu.Unlock()
	s.put(l, chunksOf(recs)...)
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
