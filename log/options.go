package log

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/store/catalog"
)

// Options says how to open a store. The zero Options opens it for writing.
type Options struct {
	// ReadOnly takes no lock and changes no byte, so it works beside a live
	// writer or Kafka broker, whose appends it follows.
	ReadOnly bool

	// Logger is told of what recovery cuts and of failures in the background.
	// The default is [slog.Default]. Only warnings and errors are logged.
	Logger *slog.Logger

	// MaxOpenSegments limits how many segments have their files open or mapped
	// at once, over the whole store. Three quarters of them may be open for
	// writing; with more busy partitions than that, they take turns, at the
	// cost of a sync each time. The default is 256.
	MaxOpenSegments int

	// MaxBytes is a hard cap on the total size of the store's files: logs,
	// indexes, space allocated ahead and scratch files. Appends may fill seven
	// eighths of it. The rest is for upkeep, and for what it takes to finish
	// records: commits, dead letters and handlers' transactions. A store that is
	// already over it opens, and drains. The default is no cap.
	MaxBytes int64

	// WhenFull says what an append does at MaxBytes. The default is [Refuse].
	// A disk that is really full always refuses.
	WhenFull FullPolicy

	// CompactionMemory is about how many bytes one compaction uses for keys:
	// each takes its length and 25 to 35 bytes. More keys than fit take several
	// passes. The default is 64 MiB.
	CompactionMemory int

	// CompactionRate limits how many bytes a second one compaction reads and
	// writes. The default is no limit.
	CompactionRate int64

	// Dirs are more directories, on other disks, among which and the store's
	// own the new partitions are placed, by free space and write load. The store
	// remembers them, so they need naming only to take new partitions or after
	// they have moved. A missing one that holds a partition fails Open. The
	// default is none.
	Dirs []string

	// MaxUpdateBytes limits the memory that one [Store.Update] holds until it
	// commits: its appends as encoded, and 256 bytes for each call on its [Tx].
	// The default is 64 MiB.
	MaxUpdateBytes int

	// NoMappedWrites makes every append a system call. By default a busy stream
	// of small appends under [SyncPeriodic] or [SyncManual] goes through a
	// shared mapping instead, on 64-bit Linux with ext4, XFS or tmpfs.
	NoMappedWrites bool
}

func (o Options) validate() error {
	if min(int64(o.MaxOpenSegments), o.MaxBytes, int64(o.CompactionMemory), o.CompactionRate, int64(o.MaxUpdateBytes)) < 0 {
		return fmt.Errorf("%w: MaxOpenSegments, MaxBytes, CompactionMemory, CompactionRate and MaxUpdateBytes cannot be negative", ErrInvalid)
	}
	if o.WhenFull != Refuse && o.WhenFull != DropOldest {
		return fmt.Errorf("%w: WhenFull is %d", ErrInvalid, o.WhenFull)
	}
	return nil
}

func newStore(dir string, opts Options) (*Store, error) {
	if err := opts.validate(); err != nil || dir == "" {
		return nil, cmp.Or(err, fmt.Errorf("%w: the directory has no name", ErrInvalid))
	}
	mostOpen := cmp.Or(opts.MaxOpenSegments, 256)
	// Files are opened for as long as the store is, whatever becomes of the
	// working directory.
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, options: opts, topics: map[string]*Topic{}, env: partition.Env{
		FS:               vfs.For(dir),
		Pool:             segfile.NewPool(mostOpen),
		Writers:          partition.NewWriters(mostOpen - mostOpen/4),
		Chores:           partition.NewChores(),
		CompactionMemory: cmp.Or(opts.CompactionMemory, 64<<20),
		CompactionRate:   opts.CompactionRate,
		Logger:           cmp.Or(opts.Logger, slog.Default()),
		ReadOnly:         opts.ReadOnly,
	}}
	s.env.FS = vfs.Checked(s.env.FS, s.root.check)
	s.env.Store, s.groups = surroundings{s}, map[string]*Group{}
	room := space.Config{
		Dir: dir, Catalog: s.path(catalog.FileName), StateDir: s.path(catalog.DirName(catalog.StateTopic, 0)),
		Logger: s.env.Logger, DropOldest: opts.WhenFull == DropOldest, Tenants: s.tenants,
	}
	if opts.ReadOnly {
		s.env.Space = space.New(s.env.FS, room)
		return s, nil
	}
	if err := vfs.MkdirAll(s.env.FS, dir); err != nil {
		return nil, err
	}
	room.MaxBytes = opts.MaxBytes
	s.env.Space = space.New(s.env.FS, room)
	s.env.FS, s.keeper = s.env.Space, state.NewKeeper(s.env.Space)
	s.env.Ahead.Least, s.env.Ahead.NoMapping = s.env.FS.MapWindow(dir), opts.NoMappedWrites
	return s, nil
}
