//go:build !linux

package cache

import (
	"errors"
	"syscall"
)

func control(syscall.Conn, func(fd int) error) error { return errors.ErrUnsupported }

func readAhead(int, int64, int64) error { return errors.ErrUnsupported }

func drop(int, int64, int64) error { return errors.ErrUnsupported }

func measure(int) (resident, size int64, err error) { return 0, 0, errors.ErrUnsupported }
