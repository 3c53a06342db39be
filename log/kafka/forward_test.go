package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/kafka"
)

func TestForwardKeepsRecordsIntact(t *testing.T) {
	for codec := log.Uncompressed; codec <= log.Zstd; codec++ {
		t.Run(codec.String(), func(t *testing.T) {
			r := newRig(t, log.Config{Partitions: 3, Sync: log.SyncManual})
			opts := r.options()
			opts.Compression = codec
			for range 2 { // the second call goes on from the first
				for _, p := range r.topic.Partitions() {
					_, err := p.Append(oddRecords()...)
					check(t, err)
				}
				r.fill(100, 100)
				check(t, kafka.Forward(patience(t), r.store, opts))
				r.mirrored()
			}
		})
	}
}

func TestForwardSplitsToTheBrokersLimit(t *testing.T) {
	r := newRig(t, log.Config{}, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "20000"}))
	r.fill(3000, 1000)
	check(t, r.forward())
	r.mirrored()
}
