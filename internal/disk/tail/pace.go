package tail

// Mapping pays for a busy stream of small appends only. Large ones are faster
// by system call, and at a low rate the pages prepared ahead are written back
// as zeros again and again.
const (
	// MaxMappedBytes is the size above which a batch goes by system call.
	MaxMappedBytes = 32 << 10

	busyMillis  = 100 // a stream is busy if it fills the smallest window within this time
	aheadMillis = 32  // a window should last this long
	maxWindows  = 128 // the largest window, as a multiple of the smallest
	stepWindows = 8   // what the helper prepares in one call, likewise: a huge page
	mappedSpans = 8   // how many times its own size a window moves on before it is mapped anew
)

// pace decides from the rate of small appends how large a window to keep ready.
type pace struct {
	minWindow int64
	span      int64 // the window's size; 0 while the stream is not busy

	since int64 // when counting began, in milliseconds
	bytes int64 // appended since
}

func (p *pace) step() int64 { return stepWindows * p.minWindow }

// mapped returns the whole steps to map for a window that starts at a position.
func (p *pace) mapped(position int64) byteRange {
	step := p.step()
	return byteRange{position / step * step, (position+mappedSpans*p.span)/step*step + step}
}

// count records a small append made without a window, and reports
// whether one is worth having.
func (p *pace) count(n, now int64) bool {
	if p.span > 0 {
		return true
	}
	if uint64(now-p.since) > busyMillis {
		p.since, p.bytes = now, 0
	}
	p.bytes += n
	if p.bytes < p.minWindow || p.minWindow == 0 {
		return false
	}
	p.span = p.minWindow
	return true
}

// adjust resizes the window, given the bytes appended since the last call.
func (p *pace) adjust(bytes, now int64) {
	millis := max(now-p.since, 1)
	p.since, p.bytes = now, 0
	if bytes*busyMillis < p.minWindow*millis && millis > 1 {
		p.span = 0
		return
	}
	p.span = min(max(bytes*aheadMillis/millis, p.minWindow), 2*p.span, maxWindows*p.minWindow)
}
