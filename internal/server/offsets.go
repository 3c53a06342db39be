package server

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
)

func (s *server) listOffsets(ctx context.Context, client *access.Client, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range req.Topics {
		listed := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			found := kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Timestamp: -1, Offset: -1, LeaderEpoch: noEpoch}
			p, code := client.Partition(topic.Topic, asked.Partition, access.Describe)
			if code == 0 && ctx.Err() == nil {
				code = s.code(s.findOffset(p, asked.Timestamp, &found))
			}
			found.ErrorCode = code
			listed.Partitions = append(listed.Partitions, found)
		}
		resp.Topics = append(resp.Topics, listed)
	}
	return resp
}

// findOffset leaves found as it is if no committed record is as recent as the timestamp.
func (s *server) findOffset(p *log.Partition, timestamp int64, found *kmsg.ListOffsetsResponseTopicPartition) error {
	const latest, earliest, mostRecent = -1, -2, -3
	switch {
	case timestamp == latest:
		_, found.Offset = p.Bounds()
	case timestamp == earliest:
		found.Offset, _ = p.Bounds()
	case timestamp < mostRecent:
		return kerr.UnsupportedVersion
	default:
		endTurn := s.reading.take()
		defer endTurn()
		var rec log.Record
		var err error
		if timestamp == mostRecent {
			rec, err = mostRecentRecord(p)
		} else {
			rec, err = firstRecordFrom(p, time.UnixMilli(timestamp))
		}
		if errors.Is(err, log.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		found.Offset, found.Timestamp = rec.Offset, rec.Time.UnixMilli()
	}
	return nil
}

// mostRecentRecord returns the first committed record that has the largest time, or ErrNotFound.
// It halves the span of times in which that may be, so it makes 64 lookups at most.
func mostRecentRecord(p *log.Partition) (log.Record, error) {
	best, err := firstRecordFrom(p, time.UnixMilli(0))
	if err != nil {
		return best, err
	}
	for low, high := best.Time.UnixMilli(), int64(math.MaxInt64); low < high; {
		middle := high - (high-low)/2
		rec, err := firstRecordFrom(p, time.UnixMilli(middle))
		switch {
		case errors.Is(err, log.ErrNotFound):
			high = middle - 1
		case err != nil:
			return rec, err
		default:
			best, low = rec, rec.Time.UnixMilli()
		}
	}
	return best, nil
}

// firstRecordFrom returns the first committed record of that time or later, or ErrNotFound.
func firstRecordFrom(p *log.Partition, t time.Time) (log.Record, error) {
	from, err := p.OffsetAt(t) // which counts aborted records too
	if err != nil {
		return log.Record{}, err
	}
	for rec, err := range p.Records(from) {
		if errors.Is(err, log.ErrOutOfRange) { // retention has passed it
			return firstRecordFrom(p, t)
		}
		if err != nil || !rec.Time.Before(t) {
			return rec, err
		}
	}
	return log.Record{}, log.ErrNotFound
}
