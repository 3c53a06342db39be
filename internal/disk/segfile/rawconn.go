package segfile

import (
	"errors"
	"sync"
	"syscall"
)

// SyscallConn gives packages cache and zerocopy the log file's descriptor, for
// one call of Control at a time.
func (s *Segment) SyscallConn() (syscall.RawConn, error) {
	conn := rawConn{&s.log}
	if err := conn.Control(func(uintptr) {}); err != nil {
		return nil, err
	}
	return conn, nil
}

type rawConn struct{ log *logFile }

func (c rawConn) Control(call func(fd uintptr)) error {
	for {
		wasOpen, err := c.log.controlIfOpen(call)
		if wasOpen {
			return err
		}
		if err := c.log.open(); err != nil {
			return err
		}
	}
}

func (rawConn) Read(func(uintptr) bool) error { return errors.ErrUnsupported }

func (rawConn) Write(func(uintptr) bool) error { return errors.ErrUnsupported }

// controlIfOpen unlocks mu before it runs call, and relies on the file's own
// reference count to keep the descriptor valid. A call that writes to a pipe can
// block for as long as the pipe's reader likes, and Close must not wait for that.
func (f *logFile) controlIfOpen(call func(fd uintptr)) (wasOpen bool, err error) {
	f.mu.RLock()
	if f.file == nil {
		f.readUnlock()
		return false, nil
	}
	unlock := sync.OnceFunc(f.readUnlock)
	defer unlock()
	f.markUsed()
	conn, err := f.file.SyscallConn()
	if err != nil {
		return true, err
	}
	return true, conn.Control(func(fd uintptr) {
		unlock()
		call(fd)
	})
}
