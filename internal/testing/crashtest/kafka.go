package crashtest

import (
	"cmp"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// beginAsKafka starts the history on a directory as a broker might leave it:
// with gaps, and perhaps in the middle of replacing its first two segments.
func (h *history) beginAsKafka() error {
	const (
		undisturbed = iota
		cleaning    // the replacement is not complete, and is given up
		swapping    // it is, and the swap is finished
	)
	stage := h.rng.IntN(3)
	h.logf("written by Kafka, at stage %d of cleaning", stage)
	h.fromKafka = true
	p := new(partition)
	files, next := map[string][]byte{}, int64(0)
	var replacement []byte
	var bases []int64
	for i := range 3 + h.rng.IntN(2) {
		base := next
		bases = append(bases, base)
		var data []byte
		for n := range 2 {
			entries, recs := h.ledger.newRecords(p, h.rng, false)
			next += int64(h.rng.IntN(3) / 2)
			b, err := batch.Encoding{}.Append(nil, next, 0, recs...)
			if err != nil {
				return err
			}
			data = append(data, b...)
			cleanedAway := i < 2 && n == 0
			if i < 2 && !cleanedAway {
				replacement = append(replacement, b...)
			}
			for _, r := range entries {
				r.Offset, next = next, next+1
				r.confirm(!cleanedAway || stage != swapping, h.ledger.now())
			}
		}
		files[segment.Name(base, segment.Log)] = data
	}
	switch stage {
	case cleaning:
		files[segment.Name(0, ".log.swap")] = replacement
		files[segment.Name(0, ".index.cleaned")] = nil
	case swapping:
		files[segment.Name(0, ".log.swap")] = replacement
		files[segment.Name(0, ".txnindex.swap")] = nil
		files[segment.Name(0, ".log.deleted")] = files[segment.Name(0, segment.Log)]
		delete(files, segment.Name(0, segment.Log))
	}

	dir := filepath.Join(h.dir, "a-0")
	point := []int64{0, bases[2], next}[h.rng.IntN(3)]
	err := cmp.Or(vfs.MkdirAll(h.disk, dir), vfs.SyncParents(h.disk, dir), vfs.Replace(h.disk, filepath.Join(h.dir, sidefile.RecoveryCheckpoint),
		sidefile.Checkpoint{{Topic: "a"}: point}.Marshal()))
	for name, data := range files {
		err = cmp.Or(err, vfs.Replace(h.disk, filepath.Join(dir, name), data))
	}
	h.ledger.note(func(now tick) {
		certain := lifetime{began: now, acked: now, durable: now}
		p.gapsBelow, h.ledger.store, h.ledger.kafka = next, certain, certain
		h.ledger.topics = []*topic{{
			lifetime: certain, name: "a", partitions: []*partition{p},
			settings: []*setting{{certain, log.Config{Partitions: 1}}},
		}}
	})
	return err
}
