package space

import (
	"encoding/binary"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// The main reserve begins with the cap that the store has been kept under, or 0. That
// tells a store whose cap has been lowered from one that has used its spare eighth.
const markBytes = 8

func (r *reserve) readMark() int64 {
	data, _ := vfs.ReadFile(r.fsys, r.path(), markBytes) // without it, the cap may have been lowered
	if len(data) < markBytes {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data))
}

// mark needs mu. A failure costs at most an allowance that was not needed.
func (r *reserve) mark() {
	if r.dir != r.space.config.Dir || r.closed {
		return
	}
	var keptUnder int64
	if l := r.space.ledger; l != nil {
		keptUnder = l.keptUnder()
	}
	if r.readMark() == keptUnder {
		return
	}
	_ = vfs.With(r.fsys, r.path(), vfs.Write, func(f vfs.File) error {
		_, err := f.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(keptUnder)), 0)
		return err
	})
}
