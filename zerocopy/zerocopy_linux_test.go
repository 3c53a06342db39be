package zerocopy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/furrow/furrow/zerocopy"
)

// blockingPair wraps two descriptors the way standard output is wrapped:
// outside the runtime's poller.
func blockingPair(t *testing.T, fds [2]int) (w, r *os.File) {
	t.Helper()
	r, w = os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return w, r
}

func blockingPipe(t *testing.T) (w, r *os.File) {
	t.Helper()
	var fds [2]int
	must(t, unix.Pipe2(fds[:], unix.O_CLOEXEC))
	return blockingPair(t, fds)
}

func blockingSockets(t *testing.T, kind int) (w, r *os.File) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	return blockingPair(t, fds)
}

func unixPair(t *testing.T, kind int) (w, r net.Conn) {
	t.Helper()
	adopt := func(f *os.File) net.Conn {
		conn, err := net.FileConn(f)
		must(t, err)
		must(t, f.Close())
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	wf, rf := blockingSockets(t, kind)
	return adopt(wf), adopt(rf)
}

func TestLinuxDestinations(t *testing.T) {
	t.Run("Unix stream", func(t *testing.T) {
		testSink(t, func(t *testing.T) (io.Writer, func() []byte) {
			w, r := unixPair(t, unix.SOCK_STREAM)
			return drain(t, w, r)
		}, true)
	})
	t.Run("blocking pipe", func(t *testing.T) {
		testSink(t, func(t *testing.T) (io.Writer, func() []byte) {
			w, r := blockingPipe(t)
			return drain(t, w, r)
		}, true)
	})
	t.Run("blocking socket", func(t *testing.T) {
		testSink(t, func(t *testing.T) (io.Writer, func() []byte) {
			w, r := blockingSockets(t, unix.SOCK_STREAM)
			return drain(t, w, r)
		}, false)
	})
}

func TestCopyAcrossFileSystems(t *testing.T) {
	src := newSource(t, 300_000)
	fd, err := unix.MemfdCreate("sink", unix.MFD_CLOEXEC)
	must(t, err)
	dst := os.NewFile(uintptr(fd), "sink")
	defer dst.Close()

	_, err = zerocopy.Copy(dst, src, 1, 299_999)
	must(t, err)
	got, err := io.ReadAll(io.NewSectionReader(dst, 0, 1<<20))
	must(t, err)
	wantBytes(t, got, src.data[1:])
}

func TestDatagramSocketsAreWrittenTo(t *testing.T) {
	const size = 300_000
	src := newSource(t, size)
	w, r := unixPair(t, unix.SOCK_DGRAM)
	must(t, r.SetReadDeadline(time.Now().Add(time.Minute)))
	done := startCopy(w, src)

	var got []byte
	for buf := make([]byte, 64<<10); len(got) < size; {
		n, err := r.Read(buf)
		must(t, err)
		got = append(got, buf[:n]...)
	}
	must(t, <-done)
	wantBytes(t, got, src.data)
	if n := src.borrows.Load(); n != 0 {
		t.Errorf("the descriptor was borrowed %d times, want none", n)
	}
}

func startCopy(dst io.Writer, src *source) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := zerocopy.Copy(dst, src, 0, int64(len(src.data)))
		done <- err
	}()
	return done
}

func (s *source) awaitFree() {
	s.borrowed.Lock()
	defer s.borrowed.Unlock()
}

func TestBlockedCopyHoldsNoDescriptor(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (io.WriteCloser, io.Reader){
		"TCP":           func(t *testing.T) (io.WriteCloser, io.Reader) { return tcpPair(t) },
		"Unix stream":   func(t *testing.T) (io.WriteCloser, io.Reader) { return unixPair(t, unix.SOCK_STREAM) },
		"pipe":          func(t *testing.T) (io.WriteCloser, io.Reader) { return pipe(t) },
		"blocking pipe": func(t *testing.T) (io.WriteCloser, io.Reader) { return blockingPipe(t) },
	} {
		t.Run(name, func(t *testing.T) {
			src := newSource(t, 2<<20)
			w, r := open(t)
			done := startCopy(w, src)

			// The receiver goes on only when it has seen the descriptor free,
			// so a copy that waited for it while holding on would deadlock.
			var got []byte
			<-src.returned
			for buf := make([]byte, 4096); len(got) < len(src.data); {
				src.awaitFree()
				n, err := r.Read(buf)
				must(t, err)
				got = append(got, buf[:n]...)
			}
			must(t, <-done)
			wantBytes(t, got, src.data)
			if reads := src.reads.Load(); reads != 0 {
				t.Errorf("%d calls of ReadAt, want none", reads)
			}
		})
	}
}

func TestBufferTakesOverInMidCopy(t *testing.T) {
	src := newSource(t, 1<<20)
	src.refuse = func(nth int64) error {
		if nth > 1 {
			return errors.ErrUnsupported
		}
		return nil
	}
	w, r := pipe(t)
	_, received := drain(t, w, r)
	must(t, <-startCopy(w, src))
	wantBytes(t, received(), src.data)
	if src.reads.Load() == 0 {
		t.Error("ReadAt was never called")
	}
}

func TestClosingEndsABlockedCopy(t *testing.T) {
	t.Run("sender", func(t *testing.T) {
		src := newSource(t, 4<<20)
		w, _ := tcpPair(t)
		done := startCopy(w, src)
		<-src.returned
		must(t, w.Close())
		if err := <-done; !errors.Is(err, net.ErrClosed) {
			t.Errorf("Copy = %v, want ErrClosed", err)
		}
	})
	for name, open := range map[string]func(*testing.T) (io.Writer, io.Closer){
		"TCP receiver":           func(t *testing.T) (io.Writer, io.Closer) { return tcpPair(t) },
		"pipe receiver":          func(t *testing.T) (io.Writer, io.Closer) { return pipe(t) },
		"blocking pipe receiver": func(t *testing.T) (io.Writer, io.Closer) { return blockingPipe(t) },
	} {
		t.Run(name, func(t *testing.T) {
			src := newSource(t, 4<<20)
			w, r := open(t)
			done := startCopy(w, src)
			<-src.returned
			must(t, r.Close())
			if err := <-done; !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("Copy = %v, want EPIPE or ECONNRESET", err)
			}
		})
	}
}
