package writer

import (
	"time"

	"github.com/furrow/furrow/internal/base/wire"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/segment/batch"
)

// StartAppend writes a batch that a client has encoded, and that has been checked. It sets b's
// offset and leader epoch, and keeps no reference to it. The caller must wait for the Pending, which
// is what the sync mode demands. If b has a producer, that is a remote one, and the sequences are loaded.
func (w *Writer) StartAppend(b batch.Batch) (first int64, p Pending, err error) {
	wire.SetLeaderEpoch(b, w.Encoding().LeaderEpoch)
	r := Request{Batch: b, Now: time.Now().UnixMilli(), sequenced: b.ProducerID() >= 0}
	if w.settings.Get().Sync == config.SyncAlways {
		p = w.writeDurably(&r)
	} else {
		w.submitUnsynced(&r)
	}
	if r.Err == nil && p.IsDone() {
		r.Err = p.Wait()
	}
	if r.Err != nil {
		return -1, Pending{}, r.Err
	}
	return r.First, p, nil
}
