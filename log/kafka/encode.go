package kafka

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// encode makes the batch to send of records that were read from the store.
func encode(recs []log.Record, codec log.Codec) ([]byte, error) {
	encoded, err := batch.Encoding{Codec: codec, LeaderEpoch: -1}.Append(nil, 0, 0, recs...)
	if errors.Is(err, log.ErrInvalid) {
		return encodeVerbatim(recs), nil
	}
	return encoded, err
}

// encodeVerbatim makes an uncompressed batch of records that an append would refuse,
// such as those with header keys that are not UTF-8. Kafka allows them, so a mirror
// or a broker's directory may hold them.
func encodeVerbatim(recs []log.Record) []byte {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(len(recs) - 1), NumRecords: int32(len(recs)),
		FirstTimestamp: timestampOf(recs[0]), MaxTimestamp: -1,
	}
	for i, rec := range recs {
		timestamp := timestampOf(rec)
		b.MaxTimestamp = max(b.MaxTimestamp, timestamp)
		r := kmsg.Record{TimestampDelta64: timestamp - b.FirstTimestamp, OffsetDelta: int32(i), Key: rec.Key, Value: rec.Value}
		for _, h := range rec.Headers {
			r.Headers = append(r.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
		}
		body := r.AppendTo(nil)[1:] // past its Length, which is 0 and takes a byte
		b.Records = append(binary.AppendVarint(b.Records, int64(len(body))), body...)
	}
	const lengthEnd, checksumEnd = 12, 21 // each field covers all that follows it
	b.Length = int32(batch.HeaderSize + len(b.Records) - lengthEnd)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func timestampOf(rec log.Record) int64 {
	if rec.Time.Equal(log.NoTime) {
		return -1
	}
	return rec.Time.UnixMilli()
}
