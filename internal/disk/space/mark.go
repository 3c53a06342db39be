package space

import (
	"encoding/binary"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// mark is the terms that a store has been kept under, which the main reserve begins with.
// It tells a store whose cap has been lowered from one that has used its spare eighth,
// and keeps a restart from granting an allowance twice.
type mark struct {
	MaxBytes  int64 // 0 for none, or unknown
	Ceiling   int64 // see ledger
	Oversized bool  // some segments are from before this cap, and too large for it
}

func (r *reserve) readMark() (m mark) {
	data, _ := vfs.ReadFile(r.fsys, r.path(), int64(binary.Size(m)))
	_, _ = binary.Decode(data, binary.BigEndian, &m) // without it, the cap may have been lowered
	return m
}

// writeMark needs mu. A failure costs at most an allowance that was not needed.
func (r *reserve) writeMark() {
	if r.dir != r.space.config.Dir || r.closed {
		return
	}
	var m mark
	if l := r.space.ledger; l != nil {
		m = l.mark()
	}
	if r.readMark() == m {
		return
	}
	data, _ := binary.Append(nil, binary.BigEndian, m) // fails only for types without a fixed size
	_ = vfs.With(r.fsys, r.path(), vfs.Write, func(f vfs.File) error {
		_, err := f.WriteAt(data, 0)
		return err
	})
}
