package producers

import (
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/segment/batch"
)

func TestASnapshotKeepsLongSequencesAndEpochs(t *testing.T) {
	const long = 1 << 40
	sequences := txn.NewSequences([]sidefile.Producer{{ID: 1, Sequence: long + 1, Recent: [5]sidefile.Sequenced{{Sequence: long, Offset: 3, Count: 1}}}})
	merge(sequences, []sidefile.SnapshotEntry{
		{ID: 1, LastSequence: 2, LastOffset: 5, OffsetDelta: 1},
		{ID: txn.FirstID, LastOffset: 6},
		{ID: txn.FirstRemoteID, Epoch: 2, LastSequence: 9, LastOffset: 8},
	}, 0)
	if due, _ := sequences.Accepts(1, 0); due != long+3 || sequences.Knows(txn.FirstID) {
		t.Errorf("the producers are %+v", sequences.All())
	}
	repeat := batch.Batch(nil)
	repeat, _ = batch.Encoding{}.Append(repeat, 0, 0, batch.Record{})
	repeat.SetProducer(batch.Producer{ID: txn.FirstRemoteID, Epoch: 2, Sequence: 9})
	if first, repeated, err := sequences.AdmitRemote(repeat); first != 8 || !repeated || err != nil {
		t.Errorf("a repeat gives %d, %v, %v", first, repeated, err)
	}
}
