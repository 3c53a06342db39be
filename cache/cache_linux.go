package cache

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Linux silently limits one WILLNEED call to the device's read-ahead
	// or request size, whichever is larger. This is the default for the first.
	readAheadStepBytes = 128 << 10

	// The largest folio, the page cache's unit, where pages are 4 KiB.
	maxFolioBytes = 2 << 20

	// Bounds the address space that mincore needs, which 32-bit targets lack.
	mincoreWindowBytes = 64 << 20
)

var pageBytes = int64(os.Getpagesize())

// control runs op with the descriptor of f, which is valid only meanwhile.
func control(f syscall.Conn, op func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var opErr error
	if err := raw.Control(func(fd uintptr) { opErr = op(int(fd)) }); err != nil {
		return err
	}
	return opErr
}

func readAhead(fd int, off, n int64) error {
	size, err := fileSize(fd)
	if err != nil || off >= size {
		return err
	}
	end := off + min(n, size-off)
	for off < end {
		// An unaligned step would touch one page more than the cap allows.
		step := min(readAheadStepBytes-off%readAheadStepBytes, end-off)
		if err := unix.Fadvise(fd, off, step, unix.FADV_WILLNEED); err != nil {
			return os.NewSyscallError("fadvise", err)
		}
		off += step
	}
	return nil
}

func drop(fd int, off, n int64) error {
	size, err := fileSize(fd)
	if err != nil || off >= size {
		return err
	}
	// DONTNEED skips a folio that it covers only in part, so adjacent ranges
	// would leave one behind at every seam, and small ranges would drop nothing.
	start := off - off%maxFolioBytes
	var length int64 // zero is open-ended: the last folio may reach past the end of the file
	if n < size-off {
		length = off + n - start
	}
	return os.NewSyscallError("fadvise", unix.Fadvise(fd, start, length, unix.FADV_DONTNEED))
}

func measure(fd int) (resident, size int64, err error) {
	size, err = fileSize(fd)
	if err != nil || size == 0 {
		return 0, 0, err
	}
	pages, ok := cachestatPages(fd, size)
	if !ok {
		if pages, err = mincorePages(fd, size, mincoreWindowBytes); err != nil {
			return 0, 0, err
		}
	}
	return min(pages*pageBytes, size), size, nil
}

// cachestatPages counts the cached pages in the first size bytes of fd. It has
// no answer before Linux 6.5, nor under many seccomp profiles.
func cachestatPages(fd int, size int64) (pages int64, ok bool) {
	// On overlayfs the pages belong to the file underneath, which a mapping
	// reaches and cachestat may not.
	var mount unix.Statfs_t
	if err := unix.Fstatfs(fd, &mount); err != nil || mount.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return 0, false
	}
	var stat unix.Cachestat_t
	if err := unix.Cachestat(uint(fd), &unix.CachestatRange{Len: uint64(size)}, &stat, 0); err != nil {
		return 0, false
	}
	return int64(stat.Cache), true
}

// mincorePages counts the cached pages in the first size bytes of fd, mapping
// windowBytes, a whole number of pages, at a time.
func mincorePages(fd int, size, windowBytes int64) (int64, error) {
	flags := make([]byte, (min(size, windowBytes)+pageBytes-1)/pageBytes)

	// Where cachestat refuses, mincore claims that every page is resident.
	// A page far past the end of the file, which cannot be, gives that away.
	const farBytes = 1 << 30
	phantom, err := mincoreWindow(fd, size-size%pageBytes+farBytes, pageBytes, flags)
	if err != nil {
		return 0, err
	}
	if phantom > 0 {
		return 0, fmt.Errorf("only the file's owner and writers may ask: %w", fs.ErrPermission)
	}

	var pages int64
	for off := int64(0); off < size; off += windowBytes {
		n, err := mincoreWindow(fd, off, min(windowBytes, size-off), flags)
		if err != nil {
			return 0, err
		}
		pages += n
	}
	return pages, nil
}

// mincoreWindow needs a byte of flags for each page of the range. It never
// touches its mapping, so a file that shrinks meanwhile cannot fault.
func mincoreWindow(fd int, off, n int64, flags []byte) (int64, error) {
	flags = flags[:(n+pageBytes-1)/pageBytes]
	mapping, err := unix.Mmap(fd, off, int(n), unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return 0, os.NewSyscallError("mmap", err)
	}
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&mapping[0])), uintptr(n), uintptr(unsafe.Pointer(&flags[0])))
	if err := unix.Munmap(mapping); err != nil {
		return 0, os.NewSyscallError("munmap", err)
	}
	if errno != 0 {
		return 0, os.NewSyscallError("mincore", errno)
	}
	var pages int64
	for _, flag := range flags {
		pages += int64(flag & 1)
	}
	return pages, nil
}

func fileSize(fd int) (int64, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return 0, os.NewSyscallError("fstat", err)
	}
	return stat.Size, nil
}
