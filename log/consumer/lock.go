package consumer

import (
	"sync"
	"time"
)

// timedLock is the engine's lock. It reads the clock once each time that it is taken, and
// runs alarms. It is never held during I/O.
type timedLock struct {
	began     time.Time
	unlocking func() // is called before each unlock

	mu  sync.Mutex
	now time.Duration // since began, when mu was taken
}

func (l *timedLock) lock() {
	l.mu.Lock()
	l.now = time.Since(l.began)
}

func (l *timedLock) unlock() {
	l.unlocking()
	l.mu.Unlock()
}

// alarm is a timer that runs a function under the engine's lock. The function
// must tolerate being run early or twice.
type alarm struct {
	timer *time.Timer
	set   bool
	due   time.Duration
}

// setAlarm has ring called by due at the latest. It must be the same each time.
func (l *timedLock) setAlarm(a *alarm, due time.Duration, ring func()) {
	if a.set && a.due <= due {
		return
	}
	a.set, a.due = true, due
	if a.timer != nil {
		a.timer.Reset(due - l.now)
		return
	}
	a.timer = time.AfterFunc(due-l.now, func() {
		l.lock()
		defer l.unlock()
		if a.set {
			a.set = false
			ring()
		}
	})
}

func (a *alarm) stop() {
	if a.set {
		a.set = false
		a.timer.Stop()
	}
}
