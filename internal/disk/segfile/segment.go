// Package segfile holds a segment's files as the engine uses them: opened on
// demand under a store-wide limit, with indexes that are checked against the
// seal at first use and rebuilt from the log when they are missing or wrong.
package segfile

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// Dir is what the segments of one partition have in common.
type Dir struct {
	FS        vfs.FS
	Path      string
	Topic     string
	Partition int
	Pool      *Pool
	Logger    *slog.Logger

	// ReadOnly writes nothing and maps nothing, since the owner of the files
	// may shorten them at any time.
	ReadOnly bool

	// IgnoreSeals is for a directory that Kafka has changed since they were
	// written, when they cannot be removed.
	IgnoreSeals bool

	PathLookups   atomic.Int64 // how often a log file has been looked up by its name
	IndexInterval atomic.Int64
	GapsBelow     atomic.Int64 // see sidefile.State

	borrowed      sync.Map    // of *func(), to close borrowed files
	borrowsClosed atomic.Bool // see CloseBorrowed
	idle          *idleCloser // see CloseIdleFiles
}

// File returns the path of one of a segment's files.
func (d *Dir) File(base int64, suffix string) string {
	return filepath.Join(d.Path, segment.Name(base, suffix))
}

const unknown = -1

// Segment is one segment of a partition. It holds no file until it is read.
// It is safe for concurrent use, apart from the methods for the one appender.
type Segment struct {
	Base int64

	dir     *Dir
	size    atomic.Int64 // the bytes that hold whole batches, or unknown
	limit   atomic.Int64 // see Limit
	retired atomic.Bool
	arrival atomic.Int64 // see Arrival; 0 until it is known

	// Locks are taken in the order indexMu, logFile.mu, and then Pool.mu or idleCloser.mu.
	indexMu sync.Mutex // guards index and summary
	index   *indexes   // nil before the first lookup
	summary summary

	log logFile

	wasMissing atomic.Bool // see Replaced
}

// Segment returns the segment whose log file has that base and suffix. Follow
// it with [Segment.SetSize] or [Segment.SetRolled].
func (d *Dir) Segment(base int64, suffix string) *Segment {
	s := &Segment{Base: base, dir: d}
	s.log.dir, s.log.segment = d, s
	s.log.suffix.Store(&suffix)
	return s
}

// Path returns the path of the log file.
func (s *Segment) Path() string { return s.log.path() }

// ReadAt reads from the log file.
func (s *Segment) ReadAt(p []byte, off int64) (n int, err error) {
	err = s.log.with(func(file vfs.File) error {
		n, err = file.ReadAt(p, off)
		return err
	})
	return n, err
}

// Limit returns the base offset of the next segment, or 0 while this one is
// active.
func (s *Segment) Limit() int64 { return s.limit.Load() }

// SetSize lets readers see the first size bytes.
func (s *Segment) SetSize(size int64) { s.size.Store(size) }

// Roll ends the segment at its present size.
func (s *Segment) Roll(limit int64) { s.limit.Store(limit) }

// SetRolled is [Segment.Roll] for a segment that someone else wrote, and whose size
// is looked up when it is needed.
func (s *Segment) SetRolled(limit int64) {
	if s.limit.Load() == 0 {
		s.size.Store(unknown)
	}
	s.limit.Store(limit)
}

// Span returns the whole segment as it is now, for a Scanner.
func (s *Segment) Span() (segment.Span, error) {
	limit := s.limit.Load() // first, because a limit means that the size is final
	size := s.size.Load()
	if size == unknown {
		info, err := s.log.stat()
		err = s.log.checkIdentity(info, err)
		if err != nil {
			return segment.Span{}, s.missingAsDamage(err)
		}
		size = info.Size
		s.size.Store(size)
	}
	return segment.Span{End: size, Offset: s.Base, Limit: limit, GapsBelow: s.dir.GapsBelow.Load()}, nil
}

// SetArrival says when the segment got its last record, in Unix milliseconds.
func (s *Segment) SetArrival(arrival int64) { s.arrival.Store(arrival) }

// Arrival returns when the segment got its last record. If the clock has been
// set back to before that, the record counts as having arrived now.
func (s *Segment) Arrival(now int64) (int64, error) {
	arrival := s.arrival.Load()
	if arrival == 0 {
		info, err := s.log.stat()
		if err != nil {
			return 0, s.missingAsDamage(err)
		}
		seal, sealed, err := s.readSeal()
		if err != nil {
			return 0, err
		}
		arrival = info.ModTime.UnixMilli()
		if sealed && seal.Size == info.Size && seal.Arrival > 0 {
			arrival = seal.Arrival
		}
		s.arrival.CompareAndSwap(0, arrival)
	}
	s.arrival.CompareAndSwap(arrival, min(arrival, now))
	return min(arrival, now), nil
}

// Replaced reports whether a segment of a read-only store has changed since it
// was first read, other than by growing. One that a read found missing, and that
// is there again, has been swapped meanwhile.
func (s *Segment) Replaced() bool {
	if s.wasMissing.Load() {
		if exists, _ := vfs.Exists(s.dir.FS, s.Path()); exists {
			return true
		}
	}
	size := s.size.Load()
	if s.log.id.Load() == nil && size == unknown {
		return false
	}
	info, err := s.dir.FS.Stat(s.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return s.log.id.Load() != nil
	}
	return err == nil && (s.log.checkIdentity(info, nil) != nil || s.Limit() != 0 && size != unknown && size != info.Size)
}

// missingAsDamage turns the error for a missing log file into a *CorruptError.
func (s *Segment) missingAsDamage(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.wasMissing.Store(true)
	return s.Describe(&logerr.CorruptError{First: s.Base, Next: max(s.Base, s.Limit()), Reason: "the segment is missing"})
}

// Describe fills in where the damage is, and returns it.
func (s *Segment) Describe(damage *logerr.CorruptError) *logerr.CorruptError {
	damage.Topic, damage.Partition, damage.File = s.dir.Topic, s.dir.Partition, s.Path()
	return damage
}

// CheckEnd takes the span of a Scanner that has reached the end of a rolled
// segment, and returns the damage if records are missing between there and the
// next segment.
func (s *Segment) CheckEnd(at segment.Span) error {
	if at.Offset >= at.Limit {
		return nil
	}
	seal, sealed, err := s.readSeal()
	if err != nil {
		return err
	}
	damage := s.Describe(&logerr.CorruptError{Position: at.End, First: at.Offset, Next: at.Limit})
	switch {
	case sealed && seal.Size > at.End:
		damage.Reason = "the segment is shorter than its seal says"
	case sealed && seal.Size == at.End && seal.Next < at.Limit:
		damage.File, damage.Position, damage.First = s.dir.File(seal.Next, segment.Log), 0, seal.Next
		damage.Reason = "the segment is missing"
	case at.Limit > at.GapsBelow:
		damage.Reason = "the rest of the segment, or the next segment, is missing"
	default:
		return nil
	}
	return damage
}

// LearnGaps allows the gaps that the seal knows of and the partition's state does
// not, because that is an older copy.
func (s *Segment) LearnGaps() {
	limit, gapsBelow := s.Limit(), s.dir.GapsBelow.Load()
	if limit <= gapsBelow {
		return
	}
	seal, sealed, _ := s.readSeal() // without it, the gaps are reported as damage
	if sealed && seal.Compacted && seal.Next == limit {
		s.dir.GapsBelow.CompareAndSwap(gapsBelow, limit)
	}
}

func (s *Segment) readSeal() (sidefile.Seal, bool, error) {
	if s.dir.IgnoreSeals || !s.log.installed() {
		return sidefile.Seal{}, false, nil
	}
	return sidefile.ReadSeal(s.dir.FS, s.dir.File(s.Base, sidefile.SealSuffix), s.Base)
}
