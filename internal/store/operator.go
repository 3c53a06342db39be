package store

import (
	"fmt"
	"sync"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// StoreBehind, PartitionBehind and ConfigBehind return what a *log.Store, a *log.Partition and a
// log.Config are the fronts of, for what the command and the server may do and the public API may
// not. Package log, which this one cannot import, sets them.
var (
	StoreBehind     func(public any) *Store
	PartitionBehind func(public any) *Partition
	ConfigBehind    func(public any) Config
)

// Dir returns the absolute path of the store's main directory.
func (s *Store) Dir() string { return s.Topics.set.disks.main }

// Serve has start put something into the store's directory, which stop takes away again.
// stop is called once: by the function returned, or else by Close, before it unlocks the
// directory. Until then a second Serve is an ErrConflict.
func (s *Store) Serve(start func() (stop func(), err error)) (stop func(), err error) {
	switch {
	case s.keeper == nil:
		return nil, logerr.ErrReadOnly
	case vfs.For(s.Dir()) != vfs.Host:
		return nil, fmt.Errorf("%w: the store is on a simulated disk", logerr.ErrInvalid)
	}
	return s.service.start(start)
}

// service is the one that a store may have running.
type service struct {
	mu      sync.Mutex // guards the rest, and is held to start and to stop
	running *func()    // stops it
	closed  bool
}

func (v *service) start(start func() (func(), error)) (func(), error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, logerr.ErrClosed
	}
	if v.running != nil {
		return nil, fmt.Errorf("%w: the store is being served already", logerr.ErrConflict)
	}
	stop, err := start()
	if err != nil {
		return nil, err
	}
	v.running = &stop
	return func() { v.stop(&stop) }, nil
}

func (v *service) stop(which *func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.running == which {
		(*which)()
		v.running = nil
	}
}

func (v *service) close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.running != nil {
		(*v.running)()
	}
	v.running, v.closed = nil, true
}
