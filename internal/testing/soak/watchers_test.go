package soak

import (
	"bytes"
	"log/slog"
	"time"

	"github.com/furrow/furrow/log"
)

// watchUpkeep looks for the work that the store does by itself.
func (w *worker) watchUpkeep() {
	for w.rest(100 * time.Millisecond) {
		stats := w.store.Stats()
		if stats.CappedBytes > maxBytes {
			failf("the store counts %d bytes, over its cap of %d", stats.CappedBytes, maxBytes)
		}
		for _, partition := range stats.Partitions {
			if partition.Expired > 0 {
				w.did(expiry)
			}
		}
		if w.beginsRepacked(anyPart(w.rng)) {
			w.did(repacking)
		}
	}
}

func (w *worker) beginsRepacked(p part) bool {
	const codecByte, codecMask = 22, 7 // in a batch's header
	var first bytes.Buffer
	_, err := w.partitions[p].CopyTo(&first, log.Oldest, 1)
	return w.ok(err, log.ErrOutOfRange, log.ErrTruncated) &&
		first.Len() > codecByte && log.Codec(first.Bytes()[codecByte]&codecMask) == repackCodec
}

func openReadOnly(dir string) (*log.Store, error) {
	return log.Open(dir, log.Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
}

// readBeside follows a partition through the files, as another process would.
func (w *worker) readBeside() {
	for w.rest(500 * time.Millisecond) {
		store := must(openReadOnly(w.plan.Store))
		p := anyPart(w.rng)
		reader := partitionsOf(store)[p].NewReader(pick(w.rng, log.Oldest, log.Newest), log.ReadOptions{})
		for range 10 {
			recs, err := reader.Poll()
			if !w.ok(err, log.ErrOutOfRange, log.ErrTruncated) || !w.rest(pace) {
				break
			}
			var sightings []sighting
			for _, rec := range recs {
				sightings = append(sightings, identify(p, rec))
			}
			if len(sightings) > 0 {
				w.saw(sightings)
				w.did(readBeside)
			}
		}
		check(store.Close())
	}
}

func (w *worker) verifyBeside() {
	for w.rest(2 * time.Second) {
		if w.ok(verify(w.ctx, w.plan.Store)) {
			w.did(verifyBeside)
		}
	}
}
