// Package store is a directory of topics: all that package log does behind its front.
//
// A [Store] wires together a [Registry] of topics, which owns the catalog and the disks,
// the [Groups], and the [Commits] to the state log. A takeover opens it for writing, and
// an examination verifies or repairs one without opening it.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// Options are log.Options, already checked. A zero stands for the default.
type Options struct {
	ReadOnly         bool
	Logger           *slog.Logger
	MaxOpenSegments  int
	MaxBytes         int64
	DropOldest       bool
	CompactionMemory int
	CompactionRate   int64
	Dirs             []string
	NoMappedWrites   bool
	NoJournal        bool
	FileMode         vfs.Perm
}

// Store wires the parts of an open store together. It is safe for concurrent use, and
// so are they.
type Store struct {
	Topics  *Registry
	Groups  *Groups
	Commits *Commits

	env    *partition.Env // only opening the store changes it
	keeper *state.Keeper  // nil when read-only

	service      service
	closing      chan struct{}
	beginClosing func() // closes that, once
}

// Open opens the store in dir. Unless it is read-only, it creates or recovers it.
func Open(dir string, opts Options) (*Store, error) {
	dir, err := absolute(dir)
	if err != nil {
		return nil, err
	}
	opts.Dirs, err = extraDirs(dir, opts.Dirs)
	if err != nil {
		return nil, err
	}
	if opts.FileMode == 0 && !opts.ReadOnly {
		opts.FileMode = storedMode(dir)
	}
	var missing []string
	if len(opts.Dirs) > 0 && !opts.ReadOnly { // only they can be refused once the directory is made
		missing = missingDirs(dir)
	}
	env, disks, err := newEnv(dir, opts)
	if err != nil {
		return nil, err
	}
	s := assemble(env, disks, opts)
	err = s.Topics.open()
	if errors.Is(err, logerr.ErrInvalid) {
		for _, created := range missing {
			_ = vfs.For(created).Remove(created) // one that is not empty stays
		}
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// absolute makes a store's path independent of the working directory, which may change
// while the store is open.
func absolute(dir string) (string, error) {
	if dir == "" {
		return "", fmt.Errorf("%w: the directory has no name", logerr.ErrInvalid)
	}
	return filepath.Abs(dir)
}

// missingDirs returns dir and its parents, as far as they do not exist.
func missingDirs(dir string) (missing []string) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if there, err := vfs.Exists(vfs.For(dir), dir); there || err != nil {
			break
		}
		missing = append(missing, dir)
	}
	return missing
}

// defaultMaxOpen leaves most of the process's descriptors to the program. The upper bound is
// for mappings, of which a segment may have three and a Linux process 65,530.
func defaultMaxOpen(maxOpenFiles int) int { return min(max(maxOpenFiles/4, 256), 4096) }

// newEnv returns what all partitions share, and creates a writable store's directory.
func newEnv(dir string, opts Options) (*partition.Env, *diskSet, error) {
	maxOpen := cmp.Or(opts.MaxOpenSegments, defaultMaxOpen(vfs.MaxOpenFiles()))
	env := &partition.Env{
		Pool:   segfile.NewPool(maxOpen),
		Writer: writer.Env{Pool: writer.NewPool(maxOpen - maxOpen/4)},
		Cleaner: cleaner.Env{
			Scheduler: cleaner.NewScheduler(), CompactionMemory: cmp.Or(opts.CompactionMemory, 64<<20), CompactionRate: opts.CompactionRate,
		},
		Logger:   cmp.Or(opts.Logger, slog.Default()),
		ReadOnly: opts.ReadOnly,
	}
	disks := &diskSet{env: env, main: dir, named: opts.Dirs, mode: opts.FileMode}
	disks.journals = newJournalSet(env, opts)
	env.FS = vfs.Checked(opts.FileMode.For(dir), disks.anchors.check)
	if opts.ReadOnly {
		return env, disks, nil
	}
	return env, disks, vfs.MkdirAll(env.FS, dir)
}

// assemble returns a store that has yet to read its directories.
func assemble(env *partition.Env, disks *diskSet, opts Options) *Store {
	s := &Store{env: env, closing: make(chan struct{})}
	s.beginClosing = sync.OnceFunc(func() { close(s.closing) })
	spaceConfig := space.Config{
		Dir: disks.main, StateDir: disks.path(catalog.DirName(catalog.StateTopic, 0)),
		Catalog: []string{disks.path(catalog.FileName), disks.path(catalog.ChangesName)},
		Logger:  env.Logger, DropOldest: opts.DropOldest, Tenants: s.tenants,
	}
	if opts.ReadOnly {
		env.Space = space.New(env.FS, spaceConfig)
		env.Decisions = (&stateSource{env: env, dir: disks.main, named: disks.named}).Decisions
	} else {
		spaceConfig.MaxBytes = opts.MaxBytes
		env.Space = space.New(env.FS, spaceConfig)
		env.FS, s.keeper = env.Space, state.NewKeeper(env.Space)
		env.Writer.Ahead = tail.Ahead{MinBytes: env.FS.MapWindow(disks.main), NoMapping: opts.NoMappedWrites}
		env.Cleaner.Consumed = s.keeper.Consumed
	}
	s.Topics = &Registry{set: &topicSet{
		store: s, env: env, keeper: s.keeper, disks: disks,
		catalog: catalogFile{dir: disks.main, space: env.Space}, topics: map[string]*Topic{}, byID: map[[16]byte]*Topic{},
		savedStarts: map[string]sidefile.Checkpoint{},
	}}
	s.Commits = &Commits{keeper: s.keeper, topics: s.Topics, space: env.Space}
	s.Groups = &Groups{keeper: s.keeper, topics: s.Topics, commits: s.Commits, byName: new(sync.Map)}
	return s
}

// tenants returns the partitions that can be asked for room.
func (s *Store) tenants() []space.Tenant {
	var all []space.Tenant
	for _, p := range partitionsOf(s.Topics.List()) {
		all = append(all, p.writable.Cleaner.Tenant())
	}
	return all
}

// CappedBytes returns the size of the store's files as MaxBytes counts it.
func (s *Store) CappedBytes() int64 { return s.env.Space.Used() }

// UpkeepError returns a failure in the background that concerns every partition.
func (s *Store) UpkeepError() error {
	if err := s.env.Space.Stuck(); err != nil || s.keeper == nil {
		return err
	}
	return s.keeper.LastErr()
}

// NeverFits reports whether err refuses an append that not even an empty store has room for.
func NeverFits(err error) bool {
	full, ok := errors.AsType[*space.FullError](err)
	return ok && full.Hopeless()
}

// Closing returns a channel that is closed when Close begins.
func (s *Store) Closing() <-chan struct{} { return s.closing }

// Close syncs and closes every partition, and unlocks the directories. A second Close does nothing.
func (s *Store) Close() error {
	s.beginClosing()
	s.service.close()
	return s.Topics.close()
}
