package quota

import (
	"math"
	"sync"
	"time"
)

const (
	// slack is how far users may fall behind the limit and still catch up.
	// Timers fire late, and without it every wait would lose that time.
	slack = 50 * time.Millisecond

	// idle is the pause after which nothing of the past counts. It is the
	// length of a broker's window.
	idle = 10 * time.Second

	// forever is over a century, and leaves room to add to it.
	forever = time.Duration(1 << 62)
)

// meter measures one rate. With O = used / W, the rule's (O − T) / T × W is
// used / T − W: the time that the use is worth, less the time that has passed.
type meter struct {
	perSecond float64
	ofBytes   bool

	mu     sync.Mutex // guards the window
	opened time.Time
	used   float64
}

func (m *meter) count(amount int) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	unused := now.Sub(m.opened) - m.worth(m.used)
	if amount <= 0 {
		return max(-unused, 0)
	}
	switch {
	case unused >= idle:
		m.opened, m.used = now, 0
	case unused > slack || m.used == 0:
		// The pause may be the time that it took to make this use.
		m.opened, m.used = now.Add(-min(unused, m.worth(float64(amount)))), 0
	}
	m.used += float64(amount)
	return max(m.worth(m.used)-now.Sub(m.opened), 0)
}

// worth returns how long amount takes at the limit.
func (m *meter) worth(amount float64) time.Duration {
	return time.Duration(min(math.Round(amount*float64(time.Second)/m.perSecond), float64(forever)))
}
