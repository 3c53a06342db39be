package writer

import (
	"errors"
	"sync"
	"time"

	"github.com/furrow/furrow/internal/disk/tail"
	"github.com/furrow/furrow/internal/engine/config"
)

const (
	// turnEvery is how often the flusher looks at the partition's files, at least.
	turnEvery = time.Second

	// idleAfter is how long after its last append a partition lets go of its file and
	// its goroutine.
	idleAfter = 3 * time.Second
)

// flusher is the goroutine that syncs in the background and saves the recovery point. It
// runs only while the partition is being written to, so an idle one costs nothing.
type flusher struct {
	running bool
	wake    chan struct{}
	done    sync.WaitGroup // the append lock is not needed to wait for it
}

func (f *flusher) signal() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// startFlusher is for a caller that has passed the gate.
func (a *appender) startFlusher() {
	if f := &a.flusher; !f.running {
		wake := make(chan struct{}, 1)
		f.running, f.wake = true, wake
		f.done.Go(func() { flushLoop(a.owner, wake) })
	}
}

func (a *appender) wakeFlusher() {
	a.startFlusher()
	a.flusher.signal()
}

// flushTimes is when the flusher last did each of its jobs.
type flushTimes struct {
	turn, synced, saved, grown time.Time
	next                       int64 // the partition's next offset at grown
	segment                    int64 // the recovery point's, when progress was last reported
}

// flushInterval returns 0 for no periodic sync.
func flushInterval(s *config.Settings) time.Duration {
	if s.Sync == config.SyncPeriodic {
		return s.SyncInterval
	}
	return 0
}

func flushLoop(w *Writer, wake <-chan struct{}) {
	now := time.Now()
	last := flushTimes{turn: now, synced: now, saved: now, grown: now}
	w.onProgress()
	w.env.Pool.flushers.Add(1)
	defer w.env.Pool.flushers.Add(-1)
	if w.env.Journal != nil {
		defer w.env.Journal.CloseDescriptor()
	}
	timer := time.NewTimer(turnEvery)
	defer timer.Stop()
	for {
		due := last.turn.Add(turnEvery)
		if interval := flushInterval(w.settings.Get()); interval > 0 && last.synced.Add(interval).Before(due) {
			due = last.synced.Add(interval)
		}
		timer.Reset(time.Until(due))
		select {
		case <-timer.C:
		case <-wake:
		}
		if time.Since(last.turn) >= turnEvery && len(w.txns.PendingMarkers()) > 0 {
			_ = w.writeMarkers() // whoever first failed has reported it
		}
		if w.gate.check() != nil || !w.flushDue(&last) {
			return
		}
	}
}

// flushDue does what is due, and reports whether there will be more to do.
func (w *Writer) flushDue(last *flushTimes) bool {
	w.env.Pool.turns <- struct{}{}
	defer func() { <-w.env.Pool.turns }()
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	now, settings := time.Now(), w.settings.Get()
	turnDue := now.Sub(last.turn) >= turnEvery
	saveDue := turnDue && now.Sub(last.saved) >= w.env.Pool.saveInterval()
	if turnDue {
		last.turn = now
	}
	interval := flushInterval(settings)
	withActive := interval > 0 && now.Sub(last.synced) >= interval ||
		saveDue && (settings.Sync == config.SyncAlways || w.view.Durable() > w.checkpoint.point.Offset)
	if withActive {
		last.synced = now
	}
	if err := w.sync(withActive); errors.Is(err, tail.ErrParked) {
		w.dir.Logger.Warn("cannot sync; will try again", "partition", w.dir.String(), "error", err)
		return true
	} else if err != nil {
		return false // the gate has reported it
	}
	if segment := w.checkpoint.point.Segment; segment != last.segment || turnDue {
		last.segment = segment
		w.onProgress()
	}
	if turnDue {
		w.locked(func() {
			if w.log.next != last.next {
				last.next, last.grown = w.log.next, now
			}
		})
	}
	if !saveDue {
		return true
	}
	last.saved = now
	err := w.checkpoint.saveIfMoved()
	w.saveErr.Store(&err)
	if err != nil {
		w.dir.Logger.Warn("cannot save the recovery point; will try again", "partition", w.dir.String(), "error", err)
		return true
	}

	return now.Sub(last.grown) < idleAfter || !w.closeIdle(last.next)
}

// closeIdle ends the flusher, unless the log has grown beyond next or has a sync to
// come. It needs syncMu.
func (w *Writer) closeIdle(next int64) bool {
	w.sealActive(false)
	w.mu.Lock()
	defer w.mu.Unlock()
	log := &w.log
	dirty := log.next != w.checkpoint.point.Offset
	if log.next != next || len(log.rolled) > 0 || len(w.txns.PendingMarkers()) > 0 || dirty && w.settings.Get().Sync != config.SyncManual ||
		w.view.Durable() > w.checkpoint.point.Offset {
		return false
	}
	log.trim()
	// A file with unsynced data stays open: its descriptor is how we would hear of a
	// failed write-back.
	if log.file != nil && !dirty {
		log.closeFiles()
	}
	log.flusher.running = false
	return true
}
