package access

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/log"
)

// codes has Kafka's nearest error for each of Furrow's. The first match counts.
var codes = []struct {
	furrow error
	kafka  *kerr.Error
}{
	{log.ErrNotFound, kerr.UnknownTopicOrPartition},
	{log.ErrClosed, kerr.NotLeaderForPartition}, // the client asks where the topic is now, and tries again
	{log.ErrOutOfRange, kerr.OffsetOutOfRange},
	{log.ErrTruncated, kerr.OffsetOutOfRange},
	{log.ErrTooLarge, kerr.MessageTooLarge},
	{log.ErrReadOnly, kerr.PolicyViolation}, // which no client retries
	{log.ErrFull, kerr.KafkaStorageError},
	{log.ErrFailed, kerr.KafkaStorageError},
	{log.ErrCorrupt, kerr.CorruptMessage},
	{log.ErrFormat, kerr.UnsupportedForMessageFormat},
	{log.ErrInvalid, kerr.InvalidRequest},
}

// Code returns Kafka's error code for an error of the store, and 0 for nil. A request that has a
// more exact code for one of them, such as INVALID_CONFIG, tests for that first.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if kafka, ok := errors.AsType[*kerr.Error](err); ok {
		return kafka.Code
	}
	for _, c := range codes {
		if errors.Is(err, c.furrow) {
			return c.kafka.Code
		}
	}
	return kerr.UnknownServerError.Code
}
