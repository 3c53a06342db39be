package writer

import "time"

// clock tells the time in Unix milliseconds at half the cost of time.Now, which
// reads both the wall clock and the monotonic one. It reads only the latter
// until that shows the millisecond to be over.
type clock struct {
	read   time.Time
	lasts  time.Duration // how much of the millisecond was left then
	millis int64
}

func (c *clock) now() int64 {
	if c.lasts == 0 || time.Since(c.read) >= c.lasts {
		c.read = time.Now()
		c.millis = c.read.UnixMilli()
		c.lasts = time.Millisecond - time.Duration(c.read.Nanosecond())%time.Millisecond
	}
	return c.millis
}
