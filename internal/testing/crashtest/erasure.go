package crashtest

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/keyindex"
	"github.com/furrow/furrow/internal/testing/simfs"
)

// erasure is a call of Erase that has succeeded.
type erasure struct {
	lifetime
	key    byte
	before int // how many records the partition had been given
}

func (h *history) erase(t target) error {
	key := byte(h.rng.IntN(5))
	h.logf("Erase key %d in %v", key, t)
	h.ledger.note(func(tick) { t.model.gapsBelow = math.MaxInt64 })
	return h.remove(t, func(r *record) bool { return r.Key[0] == key }, func() error {
		_, err := t.actual.Erase(context.Background(), []byte{key})
		if err == nil {
			h.ledger.note(func(now tick) {
				t.model.erasures = append(t.model.erasures, erasure{lifetime{began: now, acked: now, durable: now}, key, len(t.model.records)})
			})
		}
		return err
	})
}

// checkErasures searches the partition's directory and the journal for what has been
// erased. That includes records which were aborted, truncated or never acknowledged.
func (p *partition) checkErasures(img image, dir string) error {
	for _, e := range p.erasures {
		if e.at(img.moment) != must {
			continue
		}
		hasKey := func(r *record) bool { return r.Key[0] == e.key }
		hash := binary.BigEndian.AppendUint64(nil, keyindex.Hash([]byte{e.key}))
		usedSince := slices.ContainsFunc(p.records[e.before:], hasKey)
		for name, data := range filesOf(img.disk, dir) {
			isIndex := strings.HasSuffix(name, sidefile.KeysSuffix)
			if isIndex && !usedSince && bytes.Contains(data, hash) {
				return fmt.Errorf("%s has the hash of key %d, which is erased", name, e.key)
			}
			for _, r := range p.records[:e.before] {
				unmistakable := len(r.Value) >= usualSize
				if hasKey(r) && unmistakable && !strings.HasSuffix(name, recovery.LostSuffix) && bytes.Contains(data, r.Value) {
					return fmt.Errorf("%s has the value of record %d, which is erased", name, r.id)
				}
			}
		}
	}
	return nil
}

// filesOf returns the files of a partition's directory, and those of its store's.
func filesOf(disk *simfs.Disk, dir string) map[string][]byte {
	files := disk.Files(dir)
	maps.Copy(files, disk.Files(filepath.Dir(dir)))
	return files
}
