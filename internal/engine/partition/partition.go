// Package partition is one partition's engine: it appends, syncs, rolls and
// reads.
package partition

import (
	"fmt"
	"math"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// The offsets that stand for a partition's bounds.
const (
	Oldest int64 = math.MinInt64 + iota
	Newest
)

// Settings are a topic's settings with every default filled in.
type Settings struct {
	SyncAlways    bool
	SyncInterval  time.Duration // 0: no periodic sync
	SegmentBytes  int64
	IndexInterval int64
	Encoding      batch.Encoding
	RetainAge     time.Duration // 0: no limit, as for the next two
	RetainBytes   int64
	UntilConsumed bool
	SegmentAge    time.Duration
	Compact       bool
	TombstoneAge  time.Duration
	KeyIndex      bool
}

// Partition is safe for concurrent use. Its locks are taken in the order
// keys.stripes, compacting, changeMu, producers.mu, keys.mu, syncMu, mu; readers
// take none.
type Partition struct {
	dir      *segfile.Dir
	env      Env
	source   recovery.Source
	settings atomic.Pointer[Settings]

	// What readers see. A segment is in the list, and has grown, before end
	// says that it holds a record.
	segments atomic.Pointer[[]*segfile.Segment] // replaced, never changed
	start    atomic.Int64
	end      atomic.Int64
	durable  atomic.Int64
	failure  atomic.Pointer[error]
	closed   atomic.Bool
	closing  chan struct{}
	released atomic.Bool // Close has made its last change to a file
	lookedUp atomic.Pointer[time.Time]
	held     atomic.Bool // see heldFor
	epoch    atomic.Pointer[epoch]
	version  atomic.Int64 // rises when records may have been removed from the middle or the end
	grown    signal       // end has moved, or never will again
	synced   signal       // likewise for durable

	anchor atomic.Pointer[anchor] // nil in a read-only partition; see checkAnchor

	// mu is the append lock.
	mu                     sync.Mutex
	next                   int64 // the offset that the next record gets
	arrival                int64 // when the last one came, in Unix milliseconds
	appends, appendedBytes int64
	leaderEpoch            int32
	born                   atomic.Int64 // when the active segment's first one came; 0 if none has, or nobody knows
	active                 *segfile.Segment
	writer                 *tail.Writer // nil while the partition is idle
	isQueue                bool
	mustRoll               bool     // active takes no more appends
	settled                bool     // see settle
	rolled                 []rolled // segments that await their sync, oldest first
	parent                 vfs.Dir  // open while a new segment's name awaits its sync
	scratch                []byte
	clock                  clock
	upkeep                 upkeep

	commits   commitQueue
	txns      transactions
	producers producers
	captures  captures

	// syncMu allows one sync at a time.
	syncMu sync.Mutex
	point  sidefile.Point // all before it is on disk
	state  *sidefile.StateFile
	syncs  syncStats

	// changeMu is held to remove records or replace segments.
	changeMu         sync.Mutex
	swap             *swap       // one that is unfinished
	doomed           []int64     // segments that are out of the log and still have files
	leftovers        atomic.Bool // there may be such
	truncations      atomic.Int64
	expired, dropped atomic.Int64

	compacting  chan struct{} // a lock whose wait can be cancelled
	cutsWaiting atomic.Int32
	scratchFile string // compaction's, while it may exist

	keys        keys
	hadKeyIndex atomic.Bool

	troubleMu                           sync.Mutex // guards the four below
	retentionTrouble, compactionTrouble trouble
	stateTrouble                        error
	resident                            residency

	watch *watch // for a read-only partition
}

// String returns the name of the partition's directory.
func (p *Partition) String() string { return fmt.Sprintf("%s-%d", p.dir.Topic, p.dir.Partition) }

// Configure changes the settings for the appends that follow.
func (p *Partition) Configure(s Settings) {
	p.configure(s)
	if p.held.Swap(false) {
		p.env.Chores.extendHold()
	}
	p.scheduleChores()
}

func (p *Partition) configure(s Settings) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed.Load() {
		p.countAsQueue(s.UntilConsumed)
	}
	s.Encoding.LeaderEpoch = p.leaderEpoch
	p.settings.Store(&s)
	p.dir.IndexInterval.Store(s.IndexInterval)
	if p.writer != nil && !p.closed.Load() {
		p.writer.SetCapacity(p.segmentBytes())
		p.wakeUpkeep()
	}
}

// countAsQueue needs the append lock.
func (p *Partition) countAsQueue(is bool) {
	if is && !p.isQueue {
		p.env.Space.CountQueues(1)
	} else if !is && p.isQueue {
		p.env.Space.CountQueues(-1)
	}
	p.isQueue = is
}

// Bounds returns the first offset, and the one after the last that committed
// reads see.
func (p *Partition) Bounds() (start, end int64) {
	_ = p.refresh() // the bounds last known are still true, and a read will report the error
	end = p.awaitStable()
	start = p.start.Load()
	return start, max(start, end)
}

// ID tells the partition from all others, those of a deleted topic included.
func (p *Partition) ID() sidefile.Identity { return p.source.ID }

// Closing is closed when the partition is.
func (p *Partition) Closing() <-chan struct{} { return p.closing }

// End returns the offset after the last that any read sees.
func (p *Partition) End() int64 { return p.end.Load() }

// StartInSegment returns the first offset, and whether it lies beyond the base
// of its segment, so that the files alone do not tell it.
func (p *Partition) StartInSegment() (start int64, inside bool) {
	start = p.start.Load()
	return start, start > p.segmentOf(start).Base
}

// Appended returns the number of bytes appended since the store was opened.
func (p *Partition) Appended() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.appendedBytes
}

// segmentOf returns the segment that offset falls in.
func (p *Partition) segmentOf(offset int64) *segfile.Segment {
	list := *p.segments.Load()
	after := sort.Search(len(list), func(i int) bool { return list[i].Base > offset })
	return list[max(after-1, 0)]
}

// fail stops all writing until the partition is opened again, which is the only
// way to learn what is on disk.
func (p *Partition) fail(cause error) error {
	err := fmt.Errorf("%v: %w, and takes no appends until the store is reopened: %w", p, logerr.ErrFailed, cause)
	if p.failure.CompareAndSwap(nil, &err) {
		p.dir.Logger.Error("a partition has failed, and takes no appends until the store is reopened",
			"partition", p.String(), "error", cause)
		p.wakeReaders()
	}
	return *p.failure.Load()
}

// usable returns why the partition will never grow again, if that is so.
func (p *Partition) usable() error {
	if p.closed.Load() {
		return p.name(logerr.ErrClosed)
	}
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// frozen returns why no file of the partition may change, if that is so.
func (p *Partition) frozen() error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	if p.released.Load() {
		return logerr.ErrClosed
	}
	return nil
}

func (p *Partition) wakeReaders() {
	p.grown.fire()
	p.synced.fire()
}

// name makes err say which partition it is about.
func (p *Partition) name(err error) error {
	if err == nil || strings.HasPrefix(err.Error(), p.String()+": ") {
		return err
	}
	return fmt.Errorf("%v: %w", p, err)
}

func (p *Partition) outOfRange(offset, start, end int64) error {
	return &logerr.RangeError{Topic: p.dir.Topic, Partition: p.dir.Partition, Offset: offset, Start: start, End: end}
}
