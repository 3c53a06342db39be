package simfs

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// handle is anything that must be closed.
type handle struct {
	disk   *Disk
	path   string
	node   *node
	locks  bool
	closed bool
}

// newHandle needs the disk's lock.
func (d *Disk) newHandle(path string, n *node) *handle {
	d.handles++
	n.users++
	return &handle{disk: d, path: path, node: n}
}

func (h *handle) use(op Op, do func(n *node, fault error) error) error {
	return h.disk.call(op, h.path, func(fault error) error {
		if h.closed {
			h.disk.misuse = cmp.Or(h.disk.misuse, errors.New(string(op)+" after the close of "+h.path))
			return fs.ErrClosed
		}
		h.disk.absorb(h.node)
		return do(h.node, fault)
	})
}

func (h *handle) Close() error {
	h.disk.mu.Lock()
	defer h.disk.mu.Unlock()
	if h.closed {
		return fs.ErrClosed
	}
	h.closed = true
	h.disk.handles--
	h.node.users--
	h.disk.release()
	h.node.locked = h.node.locked && !h.locks
	return nil
}

// write is an unsynced change to a file: data at an offset or, without data, a
// new size.
type write struct {
	at   int64
	data []byte
}

func (w write) apply(content []byte) []byte {
	if w.data == nil {
		return resized(content, w.at)
	}
	content = resized(content, max(int64(len(content)), w.at+int64(len(w.data))))
	copy(content[w.at:], w.data)
	return content
}

func resized(content []byte, size int64) []byte {
	if size <= int64(len(content)) {
		return content[:size]
	}
	return append(content, make([]byte, size-int64(len(content)))...)
}

// change makes a change by system call, which the file's mappings see too.
func (n *node) change(w write) {
	for _, m := range n.mappings {
		m.mirror(w, int64(len(n.data)))
	}
	n.data, n.writes, n.modified = w.apply(n.data), append(n.writes, w), time.Now()
}

type file struct {
	*handle
	writable bool
}

func (f *file) modify(op Op, do func(n *node, fault error) error) error {
	return f.use(op, func(n *node, fault error) error {
		if !f.writable {
			return syscall.EBADF
		}
		return do(n, fault)
	})
}

func (f *file) ReadAt(p []byte, off int64) (got int, err error) {
	err = f.use(Read, func(n *node, fault error) error {
		if fault != nil {
			return fault
		}
		got = copy(p, n.data[min(off, int64(len(n.data))):])
		if got < len(p) {
			return io.EOF
		}
		return nil
	})
	return got, err
}

func (f *file) WriteAt(p []byte, off int64) (done int, err error) {
	err = f.modify(Write, func(n *node, fault error) error {
		done = len(p)
		if fault != nil {
			// All but the last byte is the worst case, if that was to be a zero.
			done = min(max(done-1, 0), f.disk.rng.IntN(2*done+1))
		}
		fits := int(f.disk.take(n, off, int64(done), f.disk.afterWrite))
		if fits < done {
			done, fault = fits, cmp.Or(fault, ErrNoSpace)
		}
		if done > 0 {
			n.change(write{off, bytes.Clone(p[:done])})
		}
		return fault
	})
	return done, err
}

func (f *file) Info() (info vfs.Info, err error) {
	err = f.use(Stat, func(n *node, fault error) error {
		info = n.info()
		return fault
	})
	return info, err
}

func (f *file) Size() (int64, error) {
	info, err := f.Info()
	return info.Size, err
}

func (f *file) Truncate(size int64) error {
	return f.modify(Truncate, func(n *node, fault error) error {
		if fault == nil {
			n.change(write{at: size})
			f.disk.trim(n)
		}
		return fault
	})
}

func (f *file) Allocate(off, length int64) error {
	if f.disk.traits.Plain {
		return errors.ErrUnsupported
	}
	return f.modify(Allocate, func(n *node, fault error) error {
		size := int64(len(n.data))
		got := f.disk.take(n, off, length, block.afterAllocation)
		growth := off + got - size
		if fault != nil || got < length {
			// As on ext4, a failure keeps what it got.
			growth, fault = f.disk.rng.Int64N(max(growth, 0)+1), cmp.Or(fault, ErrNoSpace)
		}
		if growth > 0 {
			n.change(write{at: size + growth})
		}
		f.disk.trim(n)
		return fault
	})
}

func (f *file) Sync() error {
	return f.use(Sync, func(n *node, fault error) error {
		pending := n.writes
		n.writes = nil
		for _, w := range pending {
			switch {
			case fault != nil && w.data == nil:
				n.writes = append(n.writes, w) // the size is not in the pages that are lost
			case fault == nil || f.disk.rng.IntN(3) == 0:
				n.stored = w.apply(n.stored)
			}
		}
		if fault == nil {
			n.stored = resized(n.stored, int64(len(n.data)))
			n.blocks = f.disk.syncedBlocks(n, int64(len(n.data)))
		}
		return fault
	})
}

func (f *file) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }
