package vfs

import (
	"errors"
	"runtime/debug"
)

// ErrFault is an access to a mapped page that the file no longer has, or that
// the disk could not supply.
var ErrFault = errors.New("a mapped page is gone: the file was shortened, or the disk failed")

// Guard runs access, which touches mapped memory, and returns [ErrFault] where
// the process would otherwise die of a bus error.
func Guard(access func()) (err error) {
	was, finished := debug.SetPanicOnFault(true), false
	defer func() {
		debug.SetPanicOnFault(was)
		if finished {
			return
		}
		if r := recover(); r != nil {
			if _, isFault := r.(interface{ Addr() uintptr }); !isFault {
				panic(r)
			}
			err = ErrFault
		}
	}()
	access()
	finished = true
	return nil
}
