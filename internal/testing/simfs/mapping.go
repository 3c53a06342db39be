package simfs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// mapping is a copy of part of a file that is kept in step with it. Stores to it are
// found by comparison at the next call on the file, or at a crash.
type mapping struct {
	*handle
	base      int64 // the position of bytes[0] in the file
	bytes     []byte
	writable  bool
	populated []bool
}

func (f *file) Map(off, size int64) (result vfs.Mapping, err error) {
	if f.disk.traits.Plain {
		return nil, errors.ErrUnsupported
	}
	err = f.use(Map, func(n *node, fault error) error {
		if fault != nil {
			return fault
		}
		m := &mapping{f.disk.newHandle(f.path, n), off, make([]byte, size), f.writable, make([]bool, size)}
		copy(m.bytes, m.from(n.data))
		n.mappings, result = append(n.mappings, m), m
		return nil
	})
	return result, err
}

// from returns a file's data from where the mapping starts.
func (m *mapping) from(data []byte) []byte { return data[min(m.base, int64(len(data))):] }

// mirror applies to the mapping a change to a file that had that size.
func (m *mapping) mirror(w write, size int64) {
	clip := func(at int64) int64 { return min(max(at-m.base, 0), int64(len(m.bytes))) }
	if w.data != nil {
		before := min(max(m.base-w.at, 0), int64(len(w.data)))
		copy(m.bytes[clip(w.at):], w.data[before:])
	} else if w.at < size {
		clear(m.bytes[clip(w.at):clip(size)])
		clear(m.populated[clip(w.at):])
	}
}

// absorb turns the stores made through a file's mappings into unsynced writes.
func (d *Disk) absorb(n *node) {
	for _, m := range n.mappings {
		if !m.writable {
			continue
		}
		now := snapshot(m.bytes)
		was := make([]byte, len(now))
		copy(was, m.from(n.data))
		for from := 0; from < len(now); from++ {
			if now[from] == was[from] {
				continue
			}
			// A stretch goes on through the bytes that happen to be unchanged.
			to := from + 1
			for i := to; i < min(to+64, len(now)); i++ {
				if now[i] != was[i] {
					to = i + 1
				}
			}
			if slices.Contains(m.populated[from:to], false) {
				d.misuse = cmp.Or(d.misuse, fmt.Errorf("a store to bytes %d to %d of %s, which are not prepared", m.base+int64(from), m.base+int64(to), m.path))
			}
			w := write{m.base + int64(from), now[from:to]}
			n.data, n.writes, from = w.apply(n.data), append(n.writes, w), to
		}
	}
}

// snapshot copies memory that an appender may be storing to, as the kernel does
// when it writes a page back. That is no race in the program under test.
//
//go:norace
func snapshot(memory []byte) []byte {
	out := make([]byte, len(memory))
	for i := len(memory) - 1; i >= 0; i-- { // the race detector would see a call of copy
		out[i] = memory[i]
	}
	return out
}

func (m *mapping) Bytes() []byte { return m.bytes }

func (m *mapping) Populate(off, length int64) error {
	return m.use(Populate, func(n *node, fault error) error {
		if fault != nil {
			return fault
		}
		if m.base+off+length > int64(len(n.data)) {
			return vfs.ErrFault
		}
		got := m.disk.take(n, m.base+off, length, m.disk.afterWrite)
		if got < length {
			return vfs.ErrFault
		}
		for i := range length {
			m.populated[off+i] = true
		}
		return nil
	})
}

func (m *mapping) PreferHuge() {}

func (m *mapping) Release(off, length int64) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	m.disk.absorb(m.node)
	clear(m.populated[off : off+length])
	return nil
}

func (m *mapping) Close() error {
	m.disk.mu.Lock()
	m.disk.absorb(m.node)
	m.node.mappings = slices.DeleteFunc(m.node.mappings, func(other *mapping) bool { return other == m })
	m.disk.mu.Unlock()
	return m.handle.Close()
}
