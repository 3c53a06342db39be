// Package simfs is a simulated disk that the real engine runs on. It knows what
// has been synced, so at any moment it can produce what a power cut would
// leave, and it can make any call fail.
//
// It is as harsh as docs/durability.md allows: a file's sync does nothing for
// its name, and whatever is unsynced may be kept, dropped, torn or garbled, in
// any order.
package simfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Traits are the ways in which systems differ.
type Traits struct {
	// LikeWindows refuses to rename, replace or delete a file that is open or
	// mapped.
	LikeWindows bool

	// Plain has neither mappings nor allocation ahead.
	Plain bool

	// Kind says how space is counted, and Capacity how many bytes there are of
	// it. Zero is no limit.
	Kind     Kind
	Capacity int64

	// BlockSize is for the kinds that count blocks. Zero means 4 KiB.
	BlockSize int64
}

// Call is a call on the disk that is about to happen.
type Call struct {
	Op   Op
	Path string
}

// Op is a kind of call.
type Op string

// The calls.
const (
	Open     Op = "open"
	Create   Op = "create"
	Stat     Op = "stat"
	List     Op = "list"
	Read     Op = "read"
	Map      Op = "map"
	Populate Op = "populate"
	Write    Op = "write"
	Truncate Op = "truncate"
	Allocate Op = "allocate"
	Sync     Op = "sync"
	Mkdir    Op = "mkdir"
	Rename   Op = "rename"
	Remove   Op = "remove"
	SyncDir  Op = "syncdir"
)

// Changes reports whether the call can change what a crash would leave.
func (op Op) Changes() bool { return !slices.Contains([]Op{Open, Stat, List, Read, Map}, op) }

// The failures that a disk has. A write that fails is short, and a sync that
// fails leaves its pages readable and never stores them.
var (
	ErrIO          error = syscall.EIO
	ErrDescriptors error = syscall.EMFILE
	ErrNoSpace           = fmt.Errorf("%w (%w)", syscall.ENOSPC, logerr.ErrFull)

	// ErrSkip, from an interceptor, makes a sync succeed without doing anything.
	ErrSkip = errors.New("skip the sync")

	errInUse    = errors.New("the file is in use")
	errNotEmpty = errors.New("the directory is not empty")
)

// Disk is a vfs.FS in memory. It is safe for concurrent use.
type Disk struct {
	traits      Traits
	mountPoint  string
	interceptor atomic.Pointer[func(Call) error]

	mu        sync.Mutex // guards the rest, and every node
	root      *node
	rng       *rand.Rand
	capacity  int64   // 0: no limit
	unlinked  []*node // deleted, and still open
	handles   int
	changes   int
	misuse    error
	unplugged bool
}

// node is a file or a directory: as it reads now, as it is on the medium, and
// the unsynced changes in between.
type node struct {
	isDir bool
	inode uint64

	entries, storedEntries map[string]*node
	links                  []link

	data, stored []byte
	writes       []write
	blocks       []block
	modified     time.Time
	mappings     []*mapping
	users        int
	locked       bool
}

// link is an unsynced change to a directory: it takes away the name from, if
// given, and points the name to, if given, at node.
type link struct {
	from, to string
	node     *node
}

func (l link) apply(entries map[string]*node) {
	if entries[l.from] == l.node {
		delete(entries, l.from)
	}
	if l.to != "" {
		entries[l.to] = l.node
	}
}

var inodes atomic.Uint64

func (n *node) info() vfs.Info {
	return vfs.Info{Size: int64(len(n.data)), ModTime: n.modified, Inode: n.inode}
}

func newDir() *node {
	return &node{isDir: true, entries: map[string]*node{}, storedEntries: map[string]*node{}}
}

// New returns an empty disk. The seed decides how far failing calls get.
func New(traits Traits, seed uint64) *Disk {
	return &Disk{traits: traits, capacity: traits.Capacity, root: newDir(), rng: rand.New(rand.NewPCG(seed, 0))}
}

var mounted atomic.Int64

// Mount makes the disk the file system of a new path.
func (d *Disk) Mount() (path string, unmount func()) {
	d.mountPoint, _ = filepath.Abs(fmt.Sprintf("/simulated-%d", mounted.Add(1))) // no working directory is needed
	return d.mountPoint, vfs.Mount(d.mountPoint, d)
}

// Intercept has before called ahead of each call, with no lock held. The call
// fails with any error that it returns.
func (d *Disk) Intercept(before func(Call) error) { d.interceptor.Store(&before) }

// Unplug makes every call from now on fail, and change nothing.
func (d *Disk) Unplug() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unplugged = true
}

// Handles returns how many files, directories, mappings and locks are open.
func (d *Disk) Handles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.handles
}

// Changes returns how many calls have tried to change the disk.
func (d *Disk) Changes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changes
}

// Misuse returns the first thing done to the disk that a real system would have
// punished, such as a store to a page that was not prepared.
func (d *Disk) Misuse() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.misuse
}

// call runs do under the lock, telling it of the failure to inject, if any.
func (d *Disk) call(op Op, path string, do func(fault error) error) error {
	var fault error
	if before := d.interceptor.Load(); before != nil && *before != nil {
		fault = (*before)(Call{op, path})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unplugged {
		return &fs.PathError{Op: string(op), Path: path, Err: ErrIO}
	}
	if op.Changes() {
		d.changes++
	}
	if errors.Is(fault, ErrSkip) {
		return nil
	}
	if err := do(fault); errors.Is(err, io.EOF) {
		return io.EOF
	} else if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

// at is call for calls that name a path, and do nothing when they fail. The
// node is nil if only its parent exists.
func (d *Disk) at(op Op, path string, do func(parent *node, name string, n *node) error) error {
	return d.call(op, path, func(fault error) error {
		if fault != nil {
			return fault
		}
		parent, name, n := d.find(path)
		if parent == nil || n == nil && op != Create && op != Mkdir {
			return fs.ErrNotExist
		}
		return do(parent, name, n)
	})
}

func (d *Disk) find(path string) (parent *node, name string, n *node) {
	parent, n = d.root, d.root
	for name = range strings.FieldsFuncSeq(d.within(path), func(r rune) bool { return r == '/' }) {
		if n == nil || !n.isDir {
			return nil, "", nil
		}
		parent, n = n, n.entries[name]
	}
	return parent, name, n
}

// within returns a path from the disk's root, with slashes. A drive letter means nothing here.
func (d *Disk) within(path string) string {
	portable := func(path string) string { return filepath.ToSlash(path[len(filepath.VolumeName(path)):]) }
	return strings.TrimPrefix(portable(path), portable(d.mountPoint))
}

func (n *node) relink(l link) {
	l.apply(n.entries)
	n.links = append(n.links, l)
}

// Open implements vfs.FS.
func (d *Disk) Open(path string, mode vfs.Mode) (f vfs.File, err error) {
	op := Open
	if mode == vfs.Create || mode == vfs.CreateNew {
		op = Create
	}
	err = d.at(op, path, func(parent *node, name string, n *node) error {
		switch {
		case n == nil && !d.canCreate():
			return ErrNoSpace
		case n == nil:
			n = &node{modified: time.Now(), inode: inodes.Add(1)}
			parent.relink(link{to: name, node: n})
		case mode == vfs.CreateNew:
			return fs.ErrExist
		case n.isDir:
			return syscall.EISDIR
		}
		f = &file{d.newHandle(path, n), mode != vfs.Read}
		return nil
	})
	return f, err
}

// Stat implements vfs.FS.
func (d *Disk) Stat(path string) (info vfs.Info, err error) {
	err = d.at(Stat, path, func(_ *node, _ string, n *node) error {
		info = n.info()
		return nil
	})
	return info, err
}

// SetModTime implements vfs.FS. It counts as a Stat, since no crash takes a time back.
func (d *Disk) SetModTime(path string, t time.Time) error {
	return d.at(Stat, path, func(_ *node, _ string, n *node) error {
		n.modified = t
		return nil
	})
}

// Identify implements vfs.FS.
func (d *Disk) Identify(path string) (vfs.FileID, int64, error) {
	info, err := d.Stat(path)
	return vfs.FileID{Inode: info.Inode}, info.Size, err
}

// List implements vfs.FS.
func (d *Disk) List(path string) (entries []vfs.Entry, err error) {
	err = d.at(List, path, func(_ *node, _ string, n *node) error {
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			entries = append(entries, vfs.Entry{Name: name, IsDir: n.entries[name].isDir})
		}
		return nil
	})
	return entries, err
}

// Mkdir implements vfs.FS.
func (d *Disk) Mkdir(path string) error {
	return d.at(Mkdir, path, func(parent *node, name string, n *node) error {
		if n != nil {
			return fs.ErrExist
		}
		if !d.canCreate() {
			return ErrNoSpace
		}
		parent.relink(link{to: name, node: newDir()})
		return nil
	})
}

func (d *Disk) inUse(n *node) bool { return d.traits.LikeWindows && n != nil && n.users > 0 }

// Rename implements vfs.FS, within one directory.
func (d *Disk) Rename(from, to string) error {
	return d.at(Rename, from, func(parent *node, name string, n *node) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return errors.ErrUnsupported
		}
		if d.inUse(n) || d.inUse(parent.entries[filepath.Base(to)]) {
			return errInUse
		}
		d.unlink(parent.entries[filepath.Base(to)])
		parent.relink(link{name, filepath.Base(to), n})
		return nil
	})
}

// Remove implements vfs.FS.
func (d *Disk) Remove(path string) error {
	return d.at(Remove, path, func(parent *node, name string, n *node) error {
		if d.inUse(n) {
			return errInUse
		}
		if len(n.entries) > 0 {
			return errNotEmpty
		}
		d.unlink(n)
		parent.relink(link{from: name, node: n})
		return nil
	})
}

// OpenDir implements vfs.FS.
func (d *Disk) OpenDir(path string) (dir vfs.Dir, err error) {
	err = d.at(Open, path, func(_ *node, _ string, n *node) error {
		dir = openDir{d.newHandle(path, n)}
		return nil
	})
	return dir, err
}

type openDir struct{ *handle }

func (o openDir) Sync() error {
	return o.use(SyncDir, func(n *node, fault error) error {
		if fault == nil {
			n.storedEntries, n.links = maps.Clone(n.entries), nil
		}
		return fault
	})
}

// Lock implements vfs.FS.
func (d *Disk) Lock(path string) (io.Closer, error) {
	f, err := d.Open(path, vfs.Create)
	if err != nil {
		return nil, err
	}
	h := f.(*file).handle
	d.mu.Lock()
	taken := h.node.locked
	h.node.locked, h.locks = true, !taken
	d.mu.Unlock()
	if taken {
		return nil, errors.Join(logerr.ErrLocked, h.Close())
	}
	return h, nil
}

// Locked implements vfs.FS.
func (d *Disk) Locked(path string) (locked bool, err error) {
	err = d.at(Stat, path, func(_ *node, _ string, n *node) error {
		locked = n != nil && n.locked
		return nil
	})
	return locked, vfs.IgnoreMissing(err)
}

// Free implements vfs.FS.
func (d *Disk) Free(path string) (free int64, err error) {
	err = d.at(Stat, path, func(*node, string, *node) error {
		free = d.free()
		return nil
	})
	return free, err
}

// MapWindow implements vfs.FS. It is tiny, so that short histories get to map.
func (d *Disk) MapWindow(string) int64 {
	if d.traits.Plain || d.traits.Kind == Btrfs {
		return 0
	}
	return 256
}
