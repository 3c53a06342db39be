package recovery

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// overlay is a file system whose log files read as if the journal had been replayed.
type overlay struct {
	vfs.FS
	patches map[string]*patch // by path
}

// patch is what one log file lacks. It does not apply to a file that takes its name later.
type patch struct {
	file    vfs.FileID
	entries []journal.Entry
}

// extend returns the size of the patched file, given that of the file itself.
func (p *patch) extend(size int64) int64 {
	for _, e := range p.entries {
		size = max(size, e.End())
	}
	return size
}

func (p *patch) truncate(size int64) {
	p.entries = slices.DeleteFunc(p.entries, func(e journal.Entry) bool { return e.Position >= size })
	for i, e := range p.entries {
		p.entries[i].Bytes = e.Bytes[:min(e.End(), size)-e.Position]
	}
}

func (o *overlay) patchOf(name string) *patch {
	p := o.patches[name]
	if p == nil {
		return nil
	}
	if id, _, err := o.FS.Identify(name); err != nil || id != p.file {
		return nil
	}
	return p
}

func (o *overlay) Stat(name string) (vfs.Info, error) {
	info, err := o.FS.Stat(name)
	if p := o.patchOf(name); p != nil {
		info.Size = p.extend(info.Size)
	}
	return info, err
}

func (o *overlay) Identify(name string) (vfs.FileID, int64, error) {
	id, size, err := o.FS.Identify(name)
	if p := o.patches[name]; p != nil && id == p.file {
		size = p.extend(size)
	}
	return id, size, err
}

func (o *overlay) Open(name string, mode vfs.Mode) (vfs.File, error) {
	f, err := o.FS.Open(name, mode)
	if err != nil {
		return nil, err
	}
	if p := o.patchOf(name); p != nil && mode == vfs.Read {
		return patchedFile{f, p}, nil
	}
	return f, nil
}

// patchedFile is open for reading.
type patchedFile struct {
	vfs.File
	patch *patch
}

func (f patchedFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.File.ReadAt(p, off)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, err
	}
	clear(p[n:])
	n = max(n, int(min(max(f.patch.extend(0)-off, 0), int64(len(p)))))
	for _, e := range f.patch.entries {
		if from, to := max(e.Position, off), min(e.End(), off+int64(n)); from < to {
			copy(p[from-off:to-off], e.Bytes[from-e.Position:])
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f patchedFile) Size() (int64, error) {
	size, err := f.File.Size()
	return f.patch.extend(size), err
}

func (f patchedFile) Info() (vfs.Info, error) {
	info, err := f.File.Info()
	info.Size = f.patch.extend(info.Size)
	return info, err
}

// SyscallConn keeps sendfile from going round the patch.
func (patchedFile) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }
