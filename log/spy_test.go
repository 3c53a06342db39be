package log_test

import (
	"io"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// fileCall is one call on the file system.
type fileCall struct {
	op, path  string
	mode      vfs.Mode // of the file that it is made on
	at, bytes int64    // of a read
}

// spy is the host's file system, with a hook before every call that can fail
// and a list of what is open. It leaves out the syncs themselves, which no test
// that keeps its power can tell from nothing.
type spy struct {
	vfs.FS
	before func(fileCall) error // an error takes the call's place

	mu   sync.Mutex
	held map[*string]bool
}

// spyOn puts a spy under the stores that are opened in dir from now on. The hook
// may be nil.
func spyOn(t testing.TB, dir string, before func(fileCall) error) *spy {
	if before == nil {
		before = func(fileCall) error { return nil }
	}
	s := &spy{FS: vfs.Host, before: before, held: map[*string]bool{}}
	t.Cleanup(vfs.Mount(dir, s))
	return s
}

// stillOpen describes the files, directories, locks and mappings not yet closed.
func (s *spy) stillOpen() (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for what := range maps.Keys(s.held) {
		all = append(all, *what)
	}
	slices.Sort(all)
	return all
}

// spyHandle takes something off the spy's list when it is closed.
type spyHandle struct {
	spy   *spy
	what  *string
	inner io.Closer
}

func (s *spy) hold(what string, inner io.Closer) spyHandle {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[&what] = true
	return spyHandle{s, &what, inner}
}

func (h spyHandle) Close() error {
	h.spy.mu.Lock()
	delete(h.spy.held, h.what)
	h.spy.mu.Unlock()
	return h.inner.Close()
}

// spied makes a call unless the hook fails it.
func spied[T any](s *spy, c fileCall, call func() (T, error)) (none T, err error) {
	if err := s.before(c); err != nil {
		return none, err
	}
	return call()
}

func (s *spy) Open(path string, mode vfs.Mode) (vfs.File, error) {
	return spied(s, fileCall{op: "open", path: path, mode: mode}, func() (vfs.File, error) {
		f, err := s.FS.Open(path, mode)
		if err != nil {
			return nil, err
		}
		return spyFile{f, s.hold("file "+path, f), path, mode}, nil
	})
}

func (s *spy) OpenDir(path string) (vfs.Dir, error) {
	return spied(s, fileCall{op: "open", path: path}, func() (vfs.Dir, error) {
		d, err := s.FS.OpenDir(path)
		if err != nil {
			return nil, err
		}
		return spyDir{s.hold("directory "+path, d), path}, nil
	})
}

func (s *spy) Lock(path string) (io.Closer, error) {
	return spied(s, fileCall{op: "lock", path: path}, func() (io.Closer, error) {
		lock, err := s.FS.Lock(path)
		if err != nil {
			return nil, err
		}
		return s.hold("lock "+path, lock), nil
	})
}

func (s *spy) Stat(path string) (vfs.Info, error) {
	return spied(s, fileCall{op: "stat", path: path}, func() (vfs.Info, error) { return s.FS.Stat(path) })
}

func (s *spy) List(path string) ([]vfs.Entry, error) {
	return spied(s, fileCall{op: "list", path: path}, func() ([]vfs.Entry, error) { return s.FS.List(path) })
}

type spyDir struct {
	spyHandle
	path string
}

func (d spyDir) Sync() error { return d.spy.before(fileCall{op: "sync", path: d.path}) }

type spyFile struct {
	vfs.File
	handle spyHandle
	path   string
	mode   vfs.Mode
}

func (f spyFile) call(op string) fileCall { return fileCall{op: op, path: f.path, mode: f.mode} }

func (f spyFile) Close() error { return f.handle.Close() }

func (f spyFile) Sync() error { return f.handle.spy.before(f.call("sync")) }

func (f spyFile) ReadAt(p []byte, at int64) (int, error) {
	c := f.call("read")
	c.at, c.bytes = at, int64(len(p))
	return spied(f.handle.spy, c, func() (int, error) { return f.File.ReadAt(p, at) })
}

func (f spyFile) WriteAt(p []byte, at int64) (int, error) {
	return spied(f.handle.spy, f.call("write"), func() (int, error) { return f.File.WriteAt(p, at) })
}

func (f spyFile) Map(off, n int64) (vfs.Mapping, error) {
	return spied(f.handle.spy, f.call("map"), func() (vfs.Mapping, error) {
		m, err := f.File.Map(off, n)
		if err != nil {
			return nil, err
		}
		return spyMapping{m, f.handle.spy.hold("mapping "+f.path, m)}, nil
	})
}

type spyMapping struct {
	vfs.Mapping
	handle spyHandle
}

func (m spyMapping) Close() error { return m.handle.Close() }
