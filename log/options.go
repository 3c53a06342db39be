package log

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/furrow/furrow/internal/partition"
	"github.com/furrow/furrow/internal/segfile"
	"github.com/furrow/furrow/internal/vfs"
)

// Options says how to open a store. The zero Options opens it for writing.
type Options struct {
	// ReadOnly takes no lock and changes no byte, so it works beside a live
	// writer or Kafka broker, whose appends it follows.
	ReadOnly bool

	// Logger is told of what recovery cuts and of failures in the background.
	// The default is [slog.Default]. Only warnings and errors are logged.
	Logger *slog.Logger

	// MaxOpenSegments limits how many segments have their files open for
	// reading at once, over the whole store. The default is 256.
	MaxOpenSegments int

	// Dirs are more directories, on other disks, among which and the store's
	// own the new partitions are placed, by free space and write load. The store
	// remembers them, so they need naming only to take new partitions or after
	// they have moved. A missing one that holds a partition fails Open. The
	// default is none.
	Dirs []string

	// NoMappedWrites makes every append a system call. By default a busy stream
	// of small appends under [SyncPeriodic] or [SyncManual] goes through a
	// shared mapping instead, on 64-bit Linux with ext4, XFS or tmpfs.
	NoMappedWrites bool
}

func newStore(dir string, opts Options) (*Store, error) {
	if dir == "" || opts.MaxOpenSegments < 0 {
		return nil, fmt.Errorf("%w: the directory has no name, or MaxOpenSegments is negative", ErrInvalid)
	}
	// Files are opened for as long as the store is, whatever becomes of the
	// working directory.
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, options: opts, topics: map[string]*Topic{}, env: partition.Env{
		FS:       vfs.For(dir),
		Pool:     segfile.NewPool(cmp.Or(opts.MaxOpenSegments, 256)),
		Logger:   cmp.Or(opts.Logger, slog.Default()),
		ReadOnly: opts.ReadOnly,
	}}
	if opts.ReadOnly {
		return s, nil
	}
	if err := vfs.MkdirAll(s.env.FS, dir); err != nil {
		return nil, err
	}
	if !opts.NoMappedWrites {
		s.env.LeastWindow = s.env.FS.MapWindow(dir)
	}
	return s, nil
}
