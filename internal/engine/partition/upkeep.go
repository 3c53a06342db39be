package partition

import (
	"sync"
	"time"
)

const (
	// saveEvery is how often a recovery point that has moved is saved.
	saveEvery = time.Second

	// idleAfter is how long after its last append a partition lets go of its
	// file and its goroutine.
	idleAfter = 3 * time.Second
)

// upkeep is the goroutine that syncs in the background and saves the recovery
// point. It runs only while the partition is being written to, so an idle one
// costs nothing. The append lock guards running and wake.
type upkeep struct {
	running bool
	wake    chan struct{}
	done    sync.WaitGroup
}

// startUpkeep needs the append lock, and the partition to be open.
func (p *Partition) startUpkeep() {
	if u := &p.upkeep; !u.running {
		wake := make(chan struct{}, 1)
		u.running, u.wake = true, wake
		u.done.Go(func() { p.keepUp(wake) })
	}
}

// wakeUpkeep needs the append lock, and the partition to be open.
func (p *Partition) wakeUpkeep() {
	p.startUpkeep()
	p.upkeep.nudge()
}

func (u *upkeep) nudge() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

// stopUpkeep is for a partition that is marked closed.
func (p *Partition) stopUpkeep() {
	p.mu.Lock()
	p.upkeep.nudge()
	p.mu.Unlock()
	p.upkeep.done.Wait()
}

// schedule is when upkeep last did each of its jobs.
type schedule struct {
	synced, saved, grown time.Time
	next                 int64 // the partition's next offset at grown
	segment              int64 // the recovery point's, when chores were last scheduled
}

func (p *Partition) keepUp(wake <-chan struct{}) {
	now := time.Now()
	last := schedule{synced: now, saved: now, grown: now}
	p.scheduleChores()
	timer := time.NewTimer(saveEvery)
	defer timer.Stop()
	for {
		due := last.saved.Add(saveEvery)
		if interval := p.settings.Load().SyncInterval; interval > 0 && last.synced.Add(interval).Before(due) {
			due = last.synced.Add(interval)
		}
		timer.Reset(time.Until(due))
		select {
		case <-timer.C:
		case <-wake:
		}
		if time.Since(last.saved) >= saveEvery && len(p.owed()) > 0 {
			_ = p.writeMarkers() // whoever first failed has reported it
		}
		if p.closed.Load() || !p.tend(&last) {
			return
		}
	}
}

// tend does what is due, and reports whether there will be more to do.
func (p *Partition) tend(last *schedule) bool {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	now, settings := time.Now(), p.settings.Load()
	all := settings.SyncAlways || settings.SyncInterval > 0 && now.Sub(last.synced) >= settings.SyncInterval
	if all {
		last.synced = now
	}
	if p.sync(all) != nil {
		return false // fail has reported it
	}
	if p.point.Segment != last.segment || now.Sub(last.saved) >= saveEvery {
		last.segment = p.point.Segment
		p.scheduleChores()
	}
	if now.Sub(last.saved) < saveEvery {
		return true
	}
	last.saved = now
	err := p.saveState()
	p.troubleMu.Lock()
	p.stateTrouble = p.name(err)
	p.troubleMu.Unlock()
	if err != nil {
		p.dir.Logger.Warn("cannot save the recovery point; will try again", "partition", p.String(), "error", err)
		return true
	}

	p.mu.Lock()
	if p.next != last.next {
		last.next, last.grown = p.next, now
	}
	p.mu.Unlock()
	return now.Sub(last.grown) < idleAfter || !p.rest(last.next)
}

// rest puts the partition to sleep unless it has grown beyond next or has a
// sync to come. It needs syncMu.
func (p *Partition) rest(next int64) bool {
	p.sealActive(false)
	p.mu.Lock()
	defer p.mu.Unlock()
	settings, dirty := p.settings.Load(), p.next != p.point.Offset
	if p.next != next || len(p.rolled) > 0 || len(p.owed()) > 0 || dirty && (settings.SyncInterval > 0 || settings.SyncAlways) {
		return false
	}
	p.trim()
	// A file with unsynced data stays open: its descriptor is how we would
	// hear of a failed write-back.
	if p.writer != nil && !dirty {
		p.closeWriter()
	}
	p.upkeep.running = false
	return true
}
