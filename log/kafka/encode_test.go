package kafka_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
	"github.com/furrow/furrow/segment/batch"
)

// mirrorLatin1 stores, as a mirror would, a batch whose last record has a header key
// that is not UTF-8.
func (r *rig) mirrorLatin1() {
	recs := append(oddRecords(), log.Record{Value: make([]byte, 300), Headers: []log.Header{{Key: "gr??e", Value: []byte("1")}}})
	b, err := batch.Encoding{}.Append(nil, 0, 1000, recs...)
	check(r, err)
	b = bytes.Replace(b, []byte("gr??e"), []byte("gr\xf6\xdfe"), 1)
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	_, err = r.topic.Partitions()[0].AppendBatches(bytes.NewReader(b))
	check(r, err)
}

func TestForwardKeepsHeaderKeysThatAreNotUTF8(t *testing.T) {
	r := newRig(t, log.Config{})
	r.mirrorLatin1()
	opts := r.options()
	opts.Compression = log.Zstd
	check(t, kafka.Forward(patience(t), r.store, opts))
	r.mirrored()
}

func TestDeadLetterKeepsHeaderKeysThatAreNotUTF8(t *testing.T) {
	r := newRig(t, log.Config{})
	r.mirrorLatin1()
	check(t, r.forward())
	dead, err := r.store.EnsureTopic("dead", log.Config{})
	check(t, err)
	member := r.join()
	j := r.background(func(ctx context.Context) error {
		return consumer.Run(ctx, member, consumer.Options{DeadLetter: dead}, func(_ context.Context, m consumer.Message) error {
			if len(m.Value) == 300 {
				return errors.New("poison")
			}
			return nil
		})
	})
	for rec, err := range dead.Partitions()[0].Follow(patience(t), log.Oldest) {
		check(t, err)
		if h := rec.Headers[0]; h.Key != "furrow.base64.Z3L232U=" || string(h.Value) != "1" {
			t.Fatalf("the first header is %q", h)
		}
		j.stop(t)
		return
	}
	t.Fatal("no dead letter came")
}
