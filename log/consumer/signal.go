package consumer

import "time"

// signal wakes one goroutine. A notification never blocks, and is not lost if nobody
// waits yet.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// alarm is a timer that runs a function under the engine's lock. The function
// must tolerate being run early or twice.
type alarm struct {
	timer *time.Timer
	set   bool
	due   time.Duration
}

// setAlarm has ring called by due at the latest. It must be the same each time.
func (e *engine) setAlarm(a *alarm, due time.Duration, ring func()) {
	if a.set && a.due <= due {
		return
	}
	a.set, a.due = true, due
	if a.timer != nil {
		a.timer.Reset(due - e.now)
		return
	}
	a.timer = time.AfterFunc(due-e.now, func() {
		e.lock()
		defer e.unlock()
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
