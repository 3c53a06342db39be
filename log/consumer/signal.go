package consumer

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
