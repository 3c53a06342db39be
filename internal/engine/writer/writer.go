// Package writer appends to one partition. It owns the active segment, rolls and syncs
// it, and keeps the recovery point in the state file. Every change to the partition's
// files passes its gate.
package writer

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/furrow/furrow/internal/base/groupcommit"
	"github.com/furrow/furrow/internal/disk/journal"
	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/space"
	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment/batch"
)

// Env is what the writers of a store share.
type Env struct {
	Pool        *Pool
	Ahead       tail.Ahead
	Journal     *journal.Journal // of the partition's disk; nil for none
	LeaderEpoch int32            // stamped on the batches
}

// shared is what all parts of a writer use. Each field is safe for concurrent use.
type shared struct {
	env      Env
	space    *space.Space
	view     view.Editor
	dir      *segfile.Dir
	txns     *txn.Tracker
	settings *config.Current
	gate     *gate
	broker   sidefile.Broker // as it was at the start

	leaderEpoch     atomic.Int32 // it changes only under the append lock
	firstAppendTime atomic.Int64 // of the active segment, in Unix milliseconds; 0 if none or unknown
	truncations     atomic.Int64 // see sidefile.State
	mirroredBelow   atomic.Int64 // see sidefile.Broker
	inUse           atomic.Bool  // the program has tried to append
}

// Writer is safe for concurrent use.
type Writer struct {
	*shared
	onProgress func()
	commits    *groupcommit.Queue[*Request]
	crowd      atomic.Int64 // about how many appends share a commit
	member     journal.Member
	syncs      syncCounters
	saveErr    atomic.Pointer[error] // of the last try to save the recovery point

	// syncMu allows one sync at a time, and guards checkpoint. It comes before mu. The
	// recovery point changes only under both.
	syncMu     sync.Mutex
	checkpoint checkpoint

	// mu is the append lock, and guards log.
	mu  sync.Mutex
	log appender
}

// Open returns the writer of a log that a plan has recovered, and that v shows. It calls
// onProgress, with any lock held, when retention or compaction may have become due.
func Open(env Env, room *space.Space, v view.Editor, plan *recovery.Plan, txns *txn.Tracker, settings *config.Current, onProgress func()) (*Writer, error) {
	state := plan.NewState()
	s := &shared{env: env, space: room, view: v, dir: v.Dir(), txns: txns, settings: settings, gate: newGate(v), broker: state.Broker}
	s.mirroredBelow.Store(state.Broker.MirroredBelow)
	s.leaderEpoch.Store(env.LeaderEpoch)
	s.firstAppendTime.Store(state.FirstAppendTime)
	s.truncations.Store(state.Truncations)

	w := &Writer{shared: s, onProgress: onProgress}
	w.commits = groupcommit.New(math.MaxInt, w.commitGroup)
	w.member = journal.Member{ID: plan.Source.ID, Checkpoint: w.checkpointJournal, Fail: s.gate.fail}
	w.checkpoint = checkpoint{shared: s, point: plan.End, file: plan.StateFile}
	w.log = appender{
		shared: s, owner: w, active: v.SegmentOf(txn.MaxOffset), next: plan.End.Offset,
		mustRoll: plan.LastSegmentShort, dirSynced: plan.Source.New,
	}
	if err := s.gate.guardFiles(w.log.active); err != nil {
		return nil, s.dir.Name(err)
	}
	plan.StateFile.SetFS(s.dir.FS)
	return w, w.replayTransactions(plan)
}

// Check returns why the partition takes no writes, if it is closed or has failed.
func (w *Writer) Check() error { return w.gate.check() }

// Encoding returns how to encode a batch for this partition now.
func (s *shared) Encoding() batch.Encoding {
	settings := s.settings.Get()
	return batch.Encoding{Codec: settings.Compression, MaxSize: settings.MaxAppendBytes, LeaderEpoch: s.LimitEpoch(s.leaderEpoch.Load())}
}

// LimitEpoch returns the leader epoch to stamp in place of one that may be above a broker's.
func (s *shared) LimitEpoch(epoch int32) int32 { return s.broker.Limit(epoch) }

// SegmentBytes returns the size at which a segment ends.
func (s *shared) SegmentBytes() int64 {
	settings := s.settings.Get()
	return s.space.SegmentBytes(settings.SegmentBytes, settings.RetainUntilConsumed)
}

// Truncations returns how often the end of the log has been truncated.
func (s *shared) Truncations() int64 { return s.truncations.Load() }

// InUse reports whether the program has tried to append since the store was opened.
func (s *shared) InUse() bool { return s.inUse.Load() }

// Reconfigure follows a change of the settings.
func (w *Writer) Reconfigure() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.log.file != nil && w.gate.check() == nil {
		w.log.file.SetCapacity(w.SegmentBytes())
		w.log.wakeFlusher()
	}
}

// Contents returns the segments, and the offset that the next record gets: Kafka's log
// end offset. It also tells the active segment when its last record arrived.
func (w *Writer) Contents() ([]*segfile.Segment, int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log.noteArrival()
	return w.view.Segments(), w.log.next
}

// Trim gives back the space allocated ahead, and reports whether there was any.
func (w *Writer) Trim() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	hadAhead := w.log.file != nil && w.log.file.HasAhead()
	w.log.trim()
	return hadAhead
}

// Close refuses all writes and reads, calls finish, makes all that was appended durable,
// and releases the files. Finish may still sync and save what is derived from the log.
// A failed partition returns its failure, and leaves its recovery point where it was.
func (w *Writer) Close(finish func()) (err error) {
	w.locked(func() {
		w.gate.closeToAppends()
		w.log.flusher.signal()
	})
	w.view.Close(func() {
		w.log.flusher.done.Wait()
		w.Trim()
		finish()
		err = w.closeFiles()
		w.gate.closeToAll()
	})
	return err
}

func (w *Writer) closeFiles() error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	err := w.sync(true)
	if err == nil {
		w.sealActive(true)
		err = w.checkpoint.saveTwice(w.checkpoint.state())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log.closeFiles()
	return err
}

// locked runs do under the append lock, which not even a panic leaves held.
func (w *Writer) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}
