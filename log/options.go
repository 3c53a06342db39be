package log

import (
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store"
)

// Options says how to open a store. The zero Options opens it for writing.
type Options struct {
	// ReadOnly takes no lock and changes no byte, so it works beside a live
	// writer or Kafka broker, whose appends it follows.
	ReadOnly bool

	// Logger is told of the torn tails that recovery sets aside, and of failures in the background.
	// The default is [slog.Default]. Only warnings and errors are logged.
	Logger *slog.Logger

	// MaxOpenSegments limits how many segments have their files open or mapped
	// at once, over the whole store. Three quarters of them may be open for
	// writing; with more busy partitions than that, they take turns, at the
	// cost of a few system calls each time. The default is a quarter of the
	// process's limit on open files, at least 256 and at most 4,096.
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

	// NoJournal has each partition sync its own segments. By default small durable
	// appends are also written to a journal on their disk, whose one sync serves
	// all partitions. Without it they reach the disk once and not twice, and Kafka
	// may open the directory straight after a power cut, but they are several times
	// slower when they go to many partitions.
	NoJournal bool

	// FileMode is the permissions of every file that the store makes, in its backups
	// too, less the umask: 0o600 makes it private. Directories can be searched by
	// those who may read. It must let the owner read and write. The store remembers
	// it, for later opens, [Repair] and the command. Files that exist keep their
	// permissions, but the store's directories lose those that FileMode does not give,
	// which puts the files out of reach. Nothing is ever widened. It has no effect on
	// Windows, or with ReadOnly. The default is the mode last given, or else 0o666.
	FileMode fs.FileMode
}

func (o Options) validate() error {
	if min(int64(o.MaxOpenSegments), o.MaxBytes, int64(o.CompactionMemory), o.CompactionRate, int64(o.MaxUpdateBytes)) < 0 {
		return fmt.Errorf("%w: MaxOpenSegments, MaxBytes, CompactionMemory, CompactionRate and MaxUpdateBytes cannot be negative", ErrInvalid)
	}
	if !vfs.Perm(o.FileMode).Valid() {
		return fmt.Errorf("%w: FileMode is %#o, and must be permissions alone that include 0600", ErrInvalid, uint32(o.FileMode))
	}
	if o.WhenFull != Refuse && o.WhenFull != DropOldest {
		return fmt.Errorf("%w: WhenFull is %d", ErrInvalid, o.WhenFull)
	}
	return nil
}

func (o Options) forStore() store.Options {
	return store.Options{
		ReadOnly:         o.ReadOnly,
		Logger:           o.Logger,
		MaxOpenSegments:  o.MaxOpenSegments,
		MaxBytes:         o.MaxBytes,
		CompactionMemory: o.CompactionMemory,
		CompactionRate:   o.CompactionRate,
		Dirs:             o.Dirs,
		NoMappedWrites:   o.NoMappedWrites,
		NoJournal:        o.NoJournal,
		FileMode:         vfs.Perm(o.FileMode),
		DropOldest:       o.WhenFull == DropOldest,
	}
}
