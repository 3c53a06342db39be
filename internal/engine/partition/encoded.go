package partition

import (
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/segment/batch"
)

// Select finds the stored batches of committed records from an offset on.
func (p *Partition) Select(from int64, limits view.Limits) (view.Selection, error) {
	return p.View.Select(from, limits, p.HasHolesFrom)
}

// Settings returns the present ones, with their defaults. The caller must not change them.
func (p *Writable) Settings() *config.Settings { return p.settings.Get() }

// Started is an append that has been written, and may have yet to reach the disk.
type Started struct {
	pending writer.Pending
	done    chan error // instead, if another goroutine waits for that
}

// IsDone reports whether Wait has nothing to wait for, and returns nil.
func (s Started) IsDone() bool { return s.done == nil && s.pending.IsDone() }

// Wait returns once the append is as safe as the sync mode promises, and readers see it. It must be called, once.
func (s Started) Wait() error {
	if s.done != nil {
		return <-s.done
	}
	return s.pending.Wait()
}

// StartAppend is [writer.Writer.StartAppend], with the locks that any append needs.
func (p *Writable) StartAppend(b batch.Batch) (first int64, s Started, err error) {
	if !p.settings.Get().KeyIndex {
		first, s.pending, err = p.startSequenced(b)
		return first, s, err
	}
	// Keys stay locked until readers see the append, and the caller is not to wait for that.
	written, done := make(chan struct{}), make(chan error, 1)
	go func() {
		done <- p.keys.BlockConditionalAppends(func() error {
			first, s.pending, err = p.startSequenced(b)
			pending := s.pending
			close(written)
			return pending.Wait()
		})
	}()
	<-written
	if !s.pending.IsDone() {
		s.done = done
	}
	return first, s, err
}

func (p *Writable) startSequenced(b batch.Batch) (first int64, pending writer.Pending, err error) {
	if b.ProducerID() < 0 {
		return p.Writer.StartAppend(b)
	}
	if err := p.CheckOpen(); err != nil {
		return -1, pending, err
	}
	err = p.producers.WhileLoaded(func() (err error) {
		first, pending, err = p.Writer.StartAppend(b)
		return err
	})
	return first, pending, err
}
