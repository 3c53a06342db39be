// Package zerocopy sends part of a file to a socket, a pipe or another file
// without copying it through the process, where the system allows.
package zerocopy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync"
)

// The largest whole number of 4 KiB pages that fits in a UDP datagram.
const bufferBytes = 60 << 10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// Copy writes the n bytes of src at off to dst and returns how many it wrote,
// which is n unless there is an error. If src ends sooner, Copy writes what
// there is and returns [io.ErrUnexpectedEOF]. A negative off or n, or a nil dst
// or src with bytes to copy, is [fs.ErrInvalid]. The file position of src does not
// move, and that of dst advances as it does for a Write. A write deadline on dst is
// honoured.
//
// On Linux the kernel moves the bytes when src is a [syscall.Conn] and dst is
// an [*os.File], a [*net.TCPConn] or a [*net.UnixConn]: by copy_file_range to
// a regular file, and by sendfile to a pipe or a stream socket. In every other
// case, and whenever the kernel declines, Copy reads and writes through a
// pooled buffer. A type that wraps one of those three always has its own Write
// called. A src that is a [syscall.Conn] must give from ReadAt what its
// descriptor holds.
//
// The descriptor of src is borrowed, through [syscall.RawConn.Control], for one
// system call at a time, and is not held while Copy waits for a slow receiver.
// Bytes queued by sendfile still refer to the file's pages after Copy returns:
// until they are received, src may be closed, removed or appended to, but
// overwriting or truncating that range changes what arrives.
//
// Copy is safe for concurrent use, with one src too. Concurrent writes to one
// dst may interleave.
func Copy(dst io.Writer, src io.ReaderAt, off, n int64) (written int64, err error) {
	if off < 0 || n < 0 {
		return 0, fmt.Errorf("zerocopy: copy %d bytes at %d: %w", n, off, fs.ErrInvalid)
	}
	if n == 0 {
		return 0, nil
	}
	if dst == nil || src == nil {
		return 0, fmt.Errorf("zerocopy: the destination or the source is nil: %w", fs.ErrInvalid)
	}
	// No source reaches further, and the kernel refuses a range that overflows.
	reachable := min(n, math.MaxInt64-off)
	written, err = copyInKernel(dst, src, off, reachable)
	if err == nil && written < reachable {
		var rest int64
		rest, err = copyBuffered(dst, src, off+written, reachable-written)
		written += rest
	}
	if err == nil && written < n {
		err = io.ErrUnexpectedEOF
	}
	return written, err
}

// copyBuffered stops early without an error at the end of src.
func copyBuffered(dst io.Writer, src io.ReaderAt, off, n int64) (written int64, err error) {
	buf := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buf)

	for written < n {
		read, readErr := src.ReadAt(buf[:min(n-written, bufferBytes)], off+written)
		if read > 0 {
			wrote, err := dst.Write(buf[:read])
			written += int64(wrote)
			if err != nil {
				return written, err
			}
			if wrote < read {
				return written, io.ErrShortWrite
			}
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return written, nil
		case readErr != nil:
			return written, readErr
		case read == 0:
			return written, io.ErrNoProgress
		}
	}
	return written, nil
}
