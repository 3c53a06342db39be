package interop

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// commitAroundAnAbort leaves "one", an aborted record and "two" in partition t-0.
func commitAroundAnAbort(t *testing.T, disk *simfs.Disk, dir string) {
	s := openStore(t, dir)
	topic, err := s.EnsureTopic("t", log.Config{Partitions: 2, KeyIndex: true})
	check(t, err)
	commit := func(value string) error {
		rec := log.Record{Key: []byte("k"), Value: []byte(value)}
		return s.Update(func(tx *log.Tx) error {
			if err := tx.Append(topic.Partitions()[0], rec); err != nil {
				return err
			}
			return tx.Append(topic.Partitions()[1], rec)
		})
	}
	check(t, commit("one"))
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Write && strings.Contains(call.Path, "t-1") && strings.HasSuffix(call.Path, ".log") {
			return simfs.ErrNoSpace
		}
		return nil
	})
	if err := commit("aborted"); !errors.Is(err, log.ErrFull) {
		t.Fatalf("got error %v, want %v", err, log.ErrFull)
	}
	disk.Intercept(nil)
	check(t, commit("two"))
	check(t, s.Close())
}

func TestFranzGoReadsTransactionsByTheirIndex(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Traits{Plain: true}, 0)
		dir, unmount := disk.Mount()
		t.Cleanup(unmount)
		commitAroundAnAbort(t, disk, dir)
		files := disk.Files(filepath.Join(dir, "t-0"))
		var entry struct {
			Version                         int16
			Producer, First, Marker, Stable int64
		}
		index := files["00000000000000000000.txnindex"]
		if n, err := binary.Decode(index, binary.BigEndian, &entry); err != nil || n != len(index) || entry.Marker != 3 || entry.Stable != 4 {
			t.Fatalf("the index is %x", index)
		}
		response := kmsg.FetchResponseTopicPartition{
			RecordBatches: files["00000000000000000000.log"], HighWatermark: 6, LastStableOffset: 6,
			AbortedTransactions: []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: entry.Producer, FirstOffset: entry.First}},
		}
		got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{IsolationLevel: kgo.ReadCommitted()}, &response, kgo.DefaultDecompressor(), nil)
		check(t, got.Err)
		if next != 6 || len(got.Records) != 2 || string(got.Records[1].Value) != "two" || !got.Records[1].Attrs.IsTransactional() {
			t.Fatalf("franz-go reads %d records, up to %d", len(got.Records), next)
		}
	})
}
