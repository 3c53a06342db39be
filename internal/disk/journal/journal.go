// Package journal lets the partitions of one disk share their syncs. A small append is
// written to its segment and copied to the journal, and is durable once the journal is
// synced. After a power cut, recovery puts the bytes back.
//
// The journal takes turns between two files. While one is written, a checkpoint has the
// partitions sync what the other holds. The journal is only for speed: whenever it is full
// or cannot be written, partitions sync their own segments.
package journal

import (
	"errors"
	"log/slog"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/base/groupcommit"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Config describes a journal.
type Config struct {
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger

	MaxFileBytes int64
	GrowBytes    int64 // how far ahead a file is filled with zeros; 0 where that is of no use
}

// Member is a partition that uses a journal.
type Member struct {
	ID sidefile.Identity

	// Checkpoint syncs the segments as far as the partition has added entries. It is
	// called with none of the journal's locks that Add or Wait takes.
	Checkpoint func() error

	// Fail stops the partition after a failed sync. It takes no lock.
	Fail func(cause error) error

	listedIn uint64 // the generation of the last file to list it; Journal.filesMu guards it
}

// Flush numbers the journal's syncs, from 1.
type Flush uint64

// Journal is safe for concurrent use.
type Journal struct {
	config  Config
	waiters *groupcommit.Queue[*waiter]

	synced   atomic.Uint64 // the last Flush to succeed
	syncTime atomic.Int64  // how long it took
	crowded  atomic.Bool   // it served many appends

	background   sync.WaitGroup
	checkpointMu sync.Mutex // allows one checkpoint at a time, and comes before a writer's locks
	hasFiles     bool       // that a Clear has yet to remove; checkpointMu guards it

	// filesMu is held for a flush, and guards the three below.
	filesMu        sync.Mutex
	current, spare *file
	idleBlock      block

	mu        sync.Mutex // guards the rest
	pending   block
	next      Flush // of pending
	started   bool
	suspended bool
	notBefore time.Time // when to try again after a failure; zero if there was none
}

// New returns a journal that takes no entries, and touches no file, until it is started.
func New(config Config) *Journal {
	j := &Journal{config: config, next: 1}
	j.waiters = groupcommit.New(math.MaxInt, j.flushFor)
	j.current = &file{config: &j.config, path: filepath.Join(config.Dir, Names[0])}
	j.spare = &file{config: &j.config, path: filepath.Join(config.Dir, Names[1])}
	j.current.restart()
	return j
}

// Start says that the directory has no journal of an earlier writer. The files are made when
// they are first needed.
func (j *Journal) Start() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.started = true
}

// Add copies an entry, and returns the flush that will make it durable, or false if the
// journal cannot take it. The member's log must be durable up to the entry, or be so
// once the entries that it has added are.
//
// No power cut keeps an entry and loses an earlier one, of any member.
func (j *Journal) Add(m *Member, e Entry) (Flush, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	size := max(len(j.pending.data), blockPrefixLen) + entryHeaderLen + len(e.Bytes)
	if !j.started || j.suspended || int64(size) > j.config.MaxFileBytes/2 {
		return 0, false
	}
	if !j.notBefore.IsZero() {
		if time.Now().Before(j.notBefore) {
			return 0, false
		}
		j.notBefore = time.Time{}
	}
	j.pending.add(m, e)
	return j.next, true
}

// Synced reports whether the entries of a flush are durable. Those of one that has failed
// are, in their segments, before a later one can succeed.
func (j *Journal) Synced(f Flush) bool { return j.synced.Load() >= uint64(f) }

// SyncTime returns how long the last flush took.
func (j *Journal) SyncTime() time.Duration { return time.Duration(j.syncTime.Load()) }

// IsCrowded reports whether the last flush served many appends.
func (j *Journal) IsCrowded() bool { return j.crowded.Load() }

type waiter struct {
	groupcommit.Ticket
	flush Flush
}

var waiterPool = sync.Pool{New: func() any { return new(waiter) }}

// Wait carries out a flush, or waits for whoever does, and reports whether it has
// succeeded. If not, its entries may be on disk or not.
func (j *Journal) Wait(f Flush) bool {
	if j.Synced(f) {
		return true
	}
	w := waiterPool.Get().(*waiter)
	w.flush = f
	err := j.waiters.Do(w)
	waiterPool.Put(w)
	if err != nil { // There will be no other flush, so partitions sync their own segments.
		j.filesMu.Lock()
		j.suspend()
		j.filesMu.Unlock()
	}
	return j.Synced(f)
}

// flushFor does nothing for waiters who were only late for the flush before.
func (j *Journal) flushFor(group []*waiter) {
	for _, w := range group {
		if !j.Synced(w.flush) {
			j.flush()
			return
		}
	}
}

func (j *Journal) flush() {
	const crowd = 8
	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	b, number := j.takePending()
	defer func() { j.idleBlock = b.emptied() }()
	if b.adds == 0 {
		return // the journal has been suspended since
	}
	began := time.Now()
	err := j.makeRoom(int64(len(b.data)))
	j.current.list(b.members)
	if err == nil {
		err = j.current.write(&b)
	}
	if err == nil {
		err = j.sync(b.members)
	}
	if err != nil {
		j.recoverFrom(err)
		return
	}
	j.syncTime.Store(int64(time.Since(began)))
	j.crowded.Store(b.adds > crowd)
	j.synced.Store(uint64(number))
}

// sync fails the members if it fails, as the sync of a segment would. It needs filesMu.
func (j *Journal) sync(members []*Member) error {
	err := j.current.sync()
	if err != nil && !errors.Is(err, logerr.ErrFull) {
		for _, m := range members {
			_ = m.Fail(err) // its waiters report it
		}
	}
	return err
}

// takePending needs filesMu.
func (j *Journal) takePending() (block, Flush) {
	j.mu.Lock()
	defer j.mu.Unlock()
	b, number := j.pending, j.next
	j.pending, j.idleBlock = j.idleBlock, block{}
	j.next++
	return b, number
}

var errFull = errors.New("the checkpoint has not kept up with the journal")

// makeRoom turns to the spare file, if that is due and it is free. It needs filesMu.
func (j *Journal) makeRoom(size int64) error {
	end := j.current.used + size
	if end > turnAt(len(j.current.members), j.config.MaxFileBytes) && j.current.used > 0 && len(j.spare.members) == 0 {
		j.current.closeDescriptors()
		j.current, j.spare = j.spare, j.current
		j.current.restart()
		j.background.Go(j.checkpointSpare)
		return nil
	}
	if end > j.config.MaxFileBytes {
		return errFull
	}
	return nil
}

// turnAt returns how full a file should get. A checkpoint costs a sync for each member, so
// the more there are, the rarer it must be. The rest of the file is for a slow checkpoint.
func turnAt(members int, maxFileBytes int64) int64 {
	const atLeast, perMember = 4 << 20, 256 << 10
	return min(max(atLeast, int64(members)*perMember), maxFileBytes-maxFileBytes/4)
}
