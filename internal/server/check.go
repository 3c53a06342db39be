package server

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/internal/base/wire"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// checkBatch returns nil if a client's batch may be stored in a topic with those settings. It corrects the
// header's largest timestamp, on which lookups by time rely, and which some clients leave out.
func (s *server) checkBatch(ctx context.Context, b batch.Batch, settings *config.Settings) error {
	if err := checkHeader(b); err != nil {
		return err
	}
	if b.Codec() != batch.Uncompressed {
		return s.checkCompressed(ctx, b, settings)
	}
	if len(b) > settings.MaxAppendBytes {
		return access.Refuse(kerr.MessageTooLarge, "the batch has %d bytes, over the topic's limit of %d", len(b), settings.MaxAppendBytes)
	}
	return checkRecords(b, nil, len(b), settings.Compact)
}

func checkHeader(b batch.Batch) error {
	const atMagic, atAttributes, codecBits = 16, 21, 0x07
	switch {
	case len(b) > atMagic && b[atMagic] < 2:
		return access.Refuse(kerr.UnsupportedForMessageFormat, "only the format of Kafka 0.11 and later is stored")
	case len(b) < batch.HeaderSize:
		return access.Refuse(kerr.InvalidRecord, "there is no batch")
	case b.Size() >= batch.HeaderSize && b.Size() < int64(len(b)):
		return access.Refuse(kerr.InvalidRecord, "a request may have only one batch for each partition")
	}
	b.SetBaseOffset(0)
	if err := b.Check(); err != nil {
		return access.Refuse(kerr.CorruptMessage, "%v", err)
	}
	switch from := b.Producer(); {
	case b.IsControl() || b.IsTransactional():
		return access.Refuse(kerr.InvalidRecord, noTransactionsText)
	case b[atAttributes] != 0 || b[atAttributes+1]&^codecBits != 0:
		return access.Refuse(kerr.InvalidRecord, "the batch has attributes that only a broker may set")
	case b.Codec() > batch.Zstd:
		return access.Refuse(kerr.UnsupportedCompressionType, "%v", b.Codec())
	case int64(b.Count()) != b.NextOffset():
		return access.Refuse(kerr.InvalidRecord, "the batch's count of records does not match its offsets")
	case from.ID != -1 && from.ID < txn.FirstRemoteID:
		return access.Refuse(kerr.UnknownProducerID, "the producer's id is not from this server")
	case from.ID != -1 && (from.Epoch < 0 || from.Sequence < 0):
		return access.Refuse(kerr.InvalidRecord, "the producer's epoch or sequence is negative")
	default:
		return nil
	}
}

// checkCompressed tries ever more room, since a batch does not say how much it needs.
func (s *server) checkCompressed(ctx context.Context, b batch.Batch, settings *config.Settings) error {
	const minRoom, likelyRatio = 64 << 10, 8
	const slack = 128 << 10 // which the decoder needs to tell damage from a lack of room
	limit := max(min(settings.MaxAppendBytes, s.unpacking.total)-batch.HeaderSize, 0)
	for room := max(minRoom, likelyRatio*min(len(b), limit/likelyRatio)); len(b) <= batch.MaxSize; room *= 4 {
		room = min(bufferBytes(room), limit+slack)
		err := s.checkWithin(ctx, b, room, limit, settings.Compact)
		if !errors.Is(err, log.ErrTooLarge) {
			return err
		}
		if room == limit+slack {
			break
		}
	}
	return access.Refuse(kerr.MessageTooLarge, "the batch decompresses to more than the limit of %d bytes", limit+batch.HeaderSize)
}

func (s *server) checkWithin(ctx context.Context, b batch.Batch, room, limit int, needKeys bool) error {
	codecBytes := 256 << 10
	if b.Codec() == batch.LZ4 {
		codecBytes = 8 << 20 // two blocks of the largest size
	}
	memory, err := s.unpacking.claim(ctx, bufferBytes(room)+codecBytes, nil)
	if err != nil {
		return access.Refuse(kerr.RequestTimedOut, "the connection has ended")
	}
	defer memory.release()
	buffer := getBuffer(room)
	defer putBuffer(buffer)
	return checkRecords(b, *buffer, limit, needKeys)
}

// checker has the memory to decode records.
type checker struct {
	decoder batch.Decoder
	records [128]batch.Record
}

var checkers = sync.Pool{New: func() any { return new(checker) }}

// checkRecords decodes all of b, as a reader will. It returns ErrTooLarge if the records
// do not decompress into room, or take more than limit.
func checkRecords(b batch.Batch, room []byte, limit int, needKeys bool) error {
	c := checkers.Get().(*checker)
	defer checkers.Put(c)
	defer func() { // or the pool would keep b alive
		c.decoder = batch.Decoder{}
		clear(c.records[:min(b.Count(), len(c.records))])
	}()
	err := c.decoder.ResetWithin(b, room)
	if errors.Is(err, log.ErrTooLarge) || err == nil && c.decoder.Len() > limit {
		return log.ErrTooLarge
	}
	latest := int64(-1)
	for err == nil && c.decoder.More() {
		var n int
		n, err = c.decoder.Read(c.records[:])
		for i := range c.records[:n] {
			rec := &c.records[i]
			if needKeys && rec.Key == nil {
				return access.Refuse(kerr.InvalidRecord, "record %d has no key, and the topic is compacted", rec.Offset)
			}
			latest = max(latest, rec.Time.UnixMilli())
		}
		c.decoder.Recycle() // only the headers' memory, since room is not the decoder's
	}
	if err != nil {
		return access.Refuse(kerr.InvalidRecord, "%v", err)
	}
	if latest != b.MaxTimestamp() {
		wire.SetMaxTimestamp(b, latest)
	}
	return nil
}
