// Package cache steers and measures the operating system's page cache, which
// is the only cache a Furrow log has.
//
// Linux is the tuned platform. Elsewhere, and for a file whose SyscallConn
// method returns [errors.ErrUnsupported], the hints [ReadAhead] and [Drop] do
// nothing and [Resident] returns [errors.ErrUnsupported].
//
// A file is any [syscall.Conn], such as an [*os.File]. Only the Control method
// of its [syscall.RawConn] is used, and the descriptor is not kept afterwards.
// No function changes a file's contents or position.
package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// ReadAhead asks for the n bytes of f at off to be brought into the page
// cache. It starts the reads and does not wait for them to finish, though it
// may block while the device's queue is full.
//
// The part of the range past the end of f is ignored, and an empty range does
// nothing. A negative off or n is [fs.ErrInvalid].
//
// ReadAhead is safe for concurrent use.
func ReadAhead(f syscall.Conn, off, n int64) error {
	if err := hint(f, off, n, readAhead); err != nil {
		return fmt.Errorf("cache: read ahead %d bytes at %d: %w", n, off, err)
	}
	return nil
}

// Drop asks for the n bytes of f at off to be evicted from the page cache, so
// that a long scan does not push out data that others need. Nothing is lost:
// pages that are mapped or not yet on disk stay, and the latter start to be
// written.
//
// Linux caches a file in aligned blocks of up to 2 MiB and evicts only whole
// ones. Drop is made for following a forward scan: it also evicts back to the
// 2 MiB boundary before off, and never past off+n. A block that straddles
// off+n therefore stays until the call for the next range.
//
// The part of the range past the end of f is ignored, and an empty range does
// nothing. A negative off or n is [fs.ErrInvalid].
//
// Drop is safe for concurrent use.
func Drop(f syscall.Conn, off, n int64) error {
	if err := hint(f, off, n, drop); err != nil {
		return fmt.Errorf("cache: drop %d bytes at %d: %w", n, off, err)
	}
	return nil
}

// Resident reports how many bytes of f are in the page cache, and the size of
// f. It counts whole pages, but never more than size, and brings none in.
//
// Linux keeps the figure from a process that neither owns the file nor may
// write to it; the error is then [fs.ErrPermission].
//
// Resident is safe for concurrent use.
func Resident(f syscall.Conn) (resident, size int64, err error) {
	err = control(f, func(fd int) (err error) {
		resident, size, err = measure(fd)
		return err
	})
	if err != nil {
		return 0, 0, fmt.Errorf("cache: measure residency: %w", err)
	}
	return resident, size, nil
}

func hint(f syscall.Conn, off, n int64, advise func(fd int, off, n int64) error) error {
	if off < 0 || n < 0 {
		return fs.ErrInvalid
	}
	// The kernel would take a length of zero for "to the end of the file".
	if n == 0 {
		return nil
	}
	err := control(f, func(fd int) error { return advise(fd, off, n) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
