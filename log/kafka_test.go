package log_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// The tests in this file build directories as a broker would leave them.

const kafkaCheckpoint = "recovery-point-offset-checkpoint"

func checkpointAt(offset int64) []byte { return fmt.Appendf(nil, "0\n1\nt 0 %d\n", offset) }

func logFile(base int64) string { return "t-0/" + segment.Name(base, segment.Log) }

func producerBatch(offset int64, attributes uint16, producer int64, r log.Record) []byte {
	b := must(batch.Encoding{}.Append(nil, offset, 1000+offset, r))
	binary.BigEndian.PutUint16(b[21:], attributes)
	binary.BigEndian.PutUint64(b[43:], uint64(producer))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

// plainBatches returns a batch of one record for each offset in a range.
func plainBatches(from, to int64) (data []byte) {
	for offset := from; offset < to; offset++ {
		data = append(data, producerBatch(offset, 0, -1, log.Record{Value: make([]byte, 100)})...)
	}
	return data
}

func transactionBatch(offset int64) []byte { return producerBatch(offset, 0x10, 7, value("x")) }

func commitMarker(offset int64) []byte {
	return producerBatch(offset, 0x30, 7, log.Record{Key: []byte{0, 0, 0, 1}, Value: make([]byte, 6)})
}

func wantOffsets(t testing.TB, recs []log.Record, want ...int64) {
	t.Helper()
	var got []int64
	for _, r := range recs {
		got = append(got, r.Offset)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got offsets %v, want %v", got, want)
	}
}

func TestALogThatEndsBeforeKafkasCheckpointIsDamaged(t *testing.T) {
	t.Parallel()
	for _, readOnly := range []bool{true, false} {
		dir := tree{logFile(0): plainBatches(0, 2), kafkaCheckpoint: checkpointAt(10)}.write(t)
		_, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
		got, missed := readAround(t, p)
		wantOffsets(t, got, 0, 1)
		if len(missed) != 1 || missed[0].First != 2 || missed[0].Next != 10 {
			t.Fatalf("missed %+v", missed)
		}
	}
}

func TestDamageThatMayHideAMarkerCostsOnlyItsTransaction(t *testing.T) {
	t.Parallel()
	data := slices.Concat(transactionBatch(0), plainBatches(1, 3), flipped(plainBatches(3, 4), 80), commitMarker(4), plainBatches(5, 6))
	_, p := reopen(t, tree{logFile(0): data, kafkaCheckpoint: checkpointAt(6)}.write(t), log.Options{})
	got, missed := readAround(t, p)
	wantOffsets(t, got, 1, 2, 5)
	if len(missed) != 2 || missed[0].First != 0 || missed[0].Next != 1 || missed[1].First != 3 {
		t.Fatalf("missed %+v", missed)
	}
}

func TestBackwardStartsBeforeAnOpenTransaction(t *testing.T) {
	t.Parallel()
	files := tree{logFile(0): slices.Concat(plainBatches(0, 2), transactionBatch(2), plainBatches(3, 5)), logFile(5): plainBatches(5, 6)}
	_, p := reopen(t, files.write(t), log.Options{})
	wantOffsets(t, must(drain(p.Backward(log.Newest, log.ReadOptions{}))), 1, 0)
}

// besideBroker opens three segments read-only, and returns a way to rename files.
func besideBroker(t *testing.T) (p *log.Partition, dir string, rename func(from, to string)) {
	dir = tree{
		logFile(0): plainBatches(0, 3), logFile(3): plainBatches(3, 6), logFile(6): plainBatches(6, 7), kafkaCheckpoint: checkpointAt(6),
	}.write(t)
	_, p = reopen(t, dir, log.Options{ReadOnly: true})
	return p, dir, func(from, to string) { check(t, os.Rename(filepath.Join(dir, from), filepath.Join(dir, to))) }
}

func TestReadingBesideKafkasCleaner(t *testing.T) {
	t.Parallel()
	p, dir, rename := besideBroker(t)
	check(t, errOf(p.Get(0)))
	check(t, os.WriteFile(filepath.Join(dir, logFile(0)+".swap"), slices.Concat(plainBatches(0, 1), plainBatches(2, 6)), 0o666))
	rename(logFile(0), logFile(0)+".deleted")
	rename(logFile(3), logFile(3)+".deleted")
	wantOffsets(t, must(drain(p.Records(2))), 2, 3, 4, 5, 6)

	_, midSwap := reopen(t, dir, log.Options{ReadOnly: true})
	rename(logFile(0)+".swap", logFile(0))
	if offset, err := midSwap.OffsetAt(time.UnixMilli(1001)); offset != 2 || err != nil {
		t.Fatalf("OffsetAt gives %d, %v", offset, err)
	}
	wantOffsets(t, must(drain(p.Records(log.Oldest))), 0, 2, 3, 4, 5, 6)
}

func TestReadingBesideKafkasRetention(t *testing.T) {
	t.Parallel()
	p, _, rename := besideBroker(t)
	rename(logFile(0), logFile(0)+".deleted")
	wantErr(t, errOf(p.Get(1)), log.ErrOutOfRange)
	wantOffsets(t, must(drain(p.Records(log.Oldest))), 3, 4, 5, 6)
}

func TestDurableOnlyFollowsWhoeverOwnsAKafkaDirectory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, dir, _ := besideBroker(t)
		r := p.NewReader(6, log.ReadOptions{DurableOnly: true})
		wantOffsets(t, must(r.Poll()))
		check(t, os.WriteFile(filepath.Join(dir, kafkaCheckpoint), checkpointAt(7), 0o666))
		wantOffsets(t, must(r.Fetch(t.Context())), 6)

		_, owned := reopen(t, dir, log.Options{})
		appendAll(t, owned, value("x"))
		wantOffsets(t, must(r.Fetch(t.Context())), 7)
	})
}

func TestTheStartOutlivesALostState(t *testing.T) {
	t.Parallel()
	dir := tree{logFile(0): plainBatches(0, 4), kafkaCheckpoint: checkpointAt(4), "log-start-offset-checkpoint": checkpointAt(2)}.write(t)
	s, _ := reopen(t, dir, log.Options{})
	check(t, s.Close())
	check(t, os.Remove(filepath.Join(dir, stateFile)))
	_, p := reopen(t, dir, log.Options{})
	wantOffsets(t, must(drain(p.Records(log.Oldest))), 2, 3)
}

func TestAGuessedPartitionCountCanBeCorrectedOnce(t *testing.T) {
	t.Parallel()
	s, _ := reopen(t, tree{logFile(0): plainBatches(0, 1)}.write(t), log.Options{})
	topic := must(s.EnsureTopic("t", log.Config{Partitions: 3}))
	if len(topic.Partitions()) != 3 || topic.Config().Partitions != 3 {
		t.Fatalf("got %d partitions and %+v", len(topic.Partitions()), topic.Config())
	}
	wantOffsets(t, must(drain(topic.Partitions()[0].Records(0))), 0)
	wantErr(t, errOf(s.EnsureTopic("t", log.Config{Partitions: 4})), log.ErrConflict)
}
