package server

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log/quota"
)

const (
	// A response has at most this many bytes of records, in this many stretches of the files.
	maxFetchBytes = 64 << 20
	maxExtents    = 4096

	// maxFetchWait limits how long a Fetch waits for records, whatever it asks for.
	maxFetchWait = time.Minute

	// markersFrom is the first version of Fetch that is sent a marker, to move the client past offsets
	// that hold no record. kafka-go, whose reader stops at version 10, would take a marker for a
	// record, and after an empty batch it starts the partition again.
	markersFrom = 11
)

// fetch is a Fetch that is being answered.
type fetch struct {
	*kmsg.FetchRequest
	errorCode int16
	parts     []fetchPart // in the order of the request
	first     int         // the part whose turn it is to be served first
}

// fetchPart is one partition of a Fetch.
type fetchPart struct {
	log      *partition.Partition // nil if it cannot be read
	quota    *quota.Quota
	offset   int64
	maxBytes int64

	errorCode int16
	view.Selection
}

func answerFetch(ctx context.Context, c *conn, r *request) error {
	f, err := c.newFetch(r)
	if err != nil {
		return err
	}
	sleep(ctx, min(f.quotaWait(), maxDelay))
	wait := min(time.Duration(f.MaxWaitMillis)*time.Millisecond, maxFetchWait)
	ready := c.selectRecords(f)
	if !ready && wait > 0 {
		c.awaitRecords(ctx, f, wait)
	}
	for i := range f.parts {
		if part := &f.parts[i]; part.Bytes > 0 {
			part.quota.Count(part.Records, int(part.Bytes))
		}
	}
	sleep(ctx, min(f.quotaWait(), maxDelay))
	return c.sendFetch(r, f)
}

// newFetch looks the partitions up. There are no fetch sessions, so each request names them all.
func (c *conn) newFetch(r *request) (*fetch, error) {
	req := r.body.(*kmsg.FetchRequest)
	if req.SessionEpoch > 0 && req.Version >= 7 {
		return &fetch{FetchRequest: &kmsg.FetchRequest{Version: req.Version}, errorCode: kerr.FetchSessionIDNotFound.Code}, nil
	}
	// Of the request, only this much is kept during the wait.
	f := &fetch{FetchRequest: &kmsg.FetchRequest{
		Version: req.Version, MaxWaitMillis: req.MaxWaitMillis, MinBytes: req.MinBytes, MaxBytes: req.MaxBytes, Topics: req.Topics,
	}}
	r.body = f.FetchRequest
	memory := 0
	for i := range req.Topics {
		asked := &req.Topics[i]
		asked.UnknownTags = kmsg.Tags{}
		memory += len(asked.Topic) + (1+len(asked.Partitions))*2*resultBytes
		if i+len(f.parts)+len(asked.Partitions) >= maxPartitions {
			return nil, fmt.Errorf("a Fetch request names over %d topics and partitions", maxPartitions)
		}
		f.addTopic(c.server, r.client, asked)
	}
	r.keep(memory)
	c.fetches++
	f.first = c.fetches % max(len(f.parts), 1)
	return f, nil
}

func (f *fetch) addTopic(s *server, client *access.Client, asked *kmsg.FetchRequestTopic) {
	topic, code := client.Topic(asked.Topic, access.Read)
	var limit *quota.Quota
	if code == 0 {
		limit = s.quotaOf(client, access.Read, asked.Topic)
	}
	f.parts = slices.Grow(f.parts, len(asked.Partitions))
	for i := range asked.Partitions {
		from := &asked.Partitions[i]
		from.UnknownTags = kmsg.Tags{}
		part := fetchPart{quota: limit, offset: from.FetchOffset, maxBytes: int64(from.PartitionMaxBytes), errorCode: code}
		if code == 0 {
			p, err := topic.Partition(int(from.Partition))
			part.errorCode = access.Code(err)
			if err == nil {
				part.log = store.PartitionBehind(p).Engine
			}
		}
		f.parts = append(f.parts, part)
	}
}

// quotaWait returns how long the slowest of the quotas asks to wait.
func (f *fetch) quotaWait() (wait time.Duration) {
	for i := range f.parts {
		wait = max(wait, f.parts[i].quota.Count(0, 0))
	}
	return wait
}

// selectRecords chooses what to send, and reports whether that is worth a response. The first
// partition that has records gives a batch whatever the limits, so that no batch is too large to fetch.
func (s *server) selectRecords(f *fetch) (ready bool) {
	room, extents, bytes := min(int64(f.MaxBytes), maxFetchBytes), maxExtents, int64(0)
	for i := range f.parts {
		part := &f.parts[(f.first+i)%len(f.parts)]
		if part.log == nil {
			ready = true
			continue
		}
		limits := view.Limits{Bytes: min(part.maxBytes, room-bytes), Extents: extents, AtLeastOne: bytes == 0, Turns: s.reading}
		overQuota := part.quota.Count(0, 0) > maxDelay
		if overQuota {
			limits = view.Limits{}
		}
		var err error
		part.Selection, err = part.log.Select(part.offset, limits)
		part.errorCode = s.code(err)
		bytes, extents = bytes+part.Bytes, extents-len(part.Extents)
		if part.Bytes == 0 && f.Version < markersFrom {
			part.offset = max(part.offset, part.Next) // so as not to pass over the same batches again
		}
		ready = ready || err != nil || part.Bytes > 0 && part.Next < part.End || f.needsMarker(part) && f.MinBytes <= 1
	}
	return ready || bytes >= int64(f.MinBytes)
}

// needsMarker reports whether the client must be told that it may move on beyond the records that it is sent.
func (f *fetch) needsMarker(part *fetchPart) bool {
	return f.Version >= markersFrom && part.errorCode == 0 && part.Next > part.Reached
}

// awaitRecords selects again whenever one of the partitions has changed, until there is enough or the time is up.
func (s *server) awaitRecords(ctx context.Context, f *fetch, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	events := make([]reflect.SelectCase, 2+len(f.parts))
	for i := range events {
		events[i].Dir = reflect.SelectRecv
	}
	events[0].Chan = reflect.ValueOf(ctx.Done())
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		for i := range f.parts {
			events[2+i].Chan = reflect.ValueOf(f.parts[i].log.Changed())
		}
		ready := s.selectRecords(f)
		if ready || ctx.Err() != nil {
			return
		}
		if f.MinBytes > 1 && slices.ContainsFunc(f.parts, func(p fetchPart) bool { return p.Bytes > 0 }) {
			sleep(ctx, time.Millisecond) // rather than look again after each small append
		}
		if s.readOnly { // the writer is another process, which cannot wake us
			events[1].Chan = reflect.ValueOf(time.After(pause))
		}
		reflect.Select(events)
	}
}

// end returns the high watermark to report for a part that the client has asked for from an offset. A
// client that is sent no marker stays before the last offsets if they hold no record, and is told that this is the end.
func (f *fetch) end(part *fetchPart, asked int64) int64 {
	if f.Version < markersFrom && part.Next >= part.End && part.Bytes == 0 {
		return min(asked, part.End)
	}
	return part.End
}
