package zerocopy

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Bounds how long one system call holds the source's descriptor.
const maxCallBytes = 16 << 20

// A route is the way the kernel can move bytes to a destination.
type route int

const (
	noRoute        route = iota
	toFile               // copy_file_range
	toStream             // sendfile, which fails with EAGAIN rather than wait
	toBlockingPipe       // sendfile, once there is room
)

// copyInKernel copies as much of the range as the kernel will. It stops early
// without an error when reading and writing should take over. That covers the
// end of src, since some file systems answer an unsupported call with zero
// too, and a closed src or dst, which ReadAt and Write report in their own words.
func copyInKernel(dst io.Writer, src io.ReaderAt, off, n int64) (written int64, err error) {
	out, in, ok := rawConns(dst, src)
	if !ok {
		return 0, nil
	}
	via := noRoute
	if out.Control(func(fd uintptr) { via = routeTo(int(fd)) }) != nil || via == noRoute {
		return 0, nil
	}

	var (
		moved   int
		callErr error
	)
	attempt := func(outFD uintptr) (done bool) {
		moved, callErr = 0, nil
		if via == toBlockingPipe {
			awaitRoom(int(outFD))
		}
		err := in.Control(func(inFD uintptr) {
			moved, callErr = via.move(int(outFD), int(inFD), off+written, int(min(n-written, maxCallBytes)))
		})
		return err != nil || via != toStream || !errors.Is(callErr, unix.EAGAIN)
	}
	for written < n {
		if err := out.Write(attempt); errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		} else if err != nil {
			break
		}
		if callErr != nil && !declined(dst, callErr) {
			return written, callErr
		}
		if moved == 0 {
			break
		}
		written += int64(moved)
	}
	return written, nil
}

func rawConns(dst io.Writer, src io.ReaderAt) (out, in syscall.RawConn, ok bool) {
	// Not any syscall.Conn: a writer that embeds one of these to count, limit
	// or encrypt inherits SyscallConn, and its Write must not be bypassed.
	var dstConn syscall.Conn
	switch dst := dst.(type) {
	case *os.File:
		dstConn = dst
	case *net.TCPConn:
		dstConn = dst
	case *net.UnixConn:
		dstConn = dst
	default:
		return nil, nil, false
	}
	srcConn, ok := src.(syscall.Conn)
	if !ok {
		return nil, nil, false
	}
	out, outErr := dstConn.SyscallConn()
	in, inErr := srcConn.SyscallConn()
	return out, in, outErr == nil && inErr == nil
}

func routeTo(fd int) route {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return noRoute
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_APPEND != 0 {
		return noRoute
	}
	blocking := flags&unix.O_NONBLOCK == 0

	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return toFile
	case unix.S_IFIFO:
		if blocking {
			return toBlockingPipe
		}
		return toStream
	case unix.S_IFSOCK:
		// On a blocking socket sendfile waits for the receiver with the source
		// in hand, and on a datagram socket it chooses the message boundaries.
		kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
		if err == nil && kind == unix.SOCK_STREAM && !blocking {
			return toStream
		}
	}
	return noRoute
}

// move makes one transfer. Passing the offset leaves the position of in alone.
func (r route) move(out, in int, off int64, n int) (moved int, err error) {
	for {
		call := "sendfile"
		if r == toFile {
			call = "copy_file_range"
			moved, err = unix.CopyFileRange(in, &off, out, nil, n, 0)
		} else {
			moved, err = unix.Sendfile(out, in, &off, n)
		}
		if !errors.Is(err, unix.EINTR) {
			return max(moved, 0), os.NewSyscallError(call, err)
		}
	}
}

// awaitRoom does the waiting for a blocking pipe, such as a standard output,
// before the source is borrowed: sendfile then takes what fits and returns.
// Any failure here shows again in that call.
func awaitRoom(fd int) {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	for {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// declined reports whether err may say only that the call does not suit these
// two descriptors. If it is a real fault, reading and writing will meet it too.
func declined(dst io.Writer, err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.ENOSYS, unix.EPERM, // old kernels and seccomp profiles
		unix.EXDEV, unix.EOPNOTSUPP, unix.EIO, unix.EAGAIN, // file systems that cannot
		unix.EINVAL, unix.EBADF, unix.ESPIPE, unix.EISDIR, unix.EOVERFLOW: // unsuitable descriptors
		return true
	case unix.EPIPE:
		// It is File.Write that ends a program whose standard output has closed.
		_, isFile := dst.(*os.File)
		return isFile
	default:
		return false
	}
}
