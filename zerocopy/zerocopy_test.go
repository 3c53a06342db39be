package zerocopy_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/furrow/furrow/zerocopy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// source is a real file that records how it is used. Of syscall.RawConn it
// implements only Control; the other methods panic.
type source struct {
	syscall.RawConn
	file *os.File
	data []byte

	reads    atomic.Int64
	borrows  atomic.Int64
	borrowed sync.RWMutex          // read-locked while the descriptor is lent
	returned chan struct{}         // signalled after each loan
	refuse   func(nth int64) error // optional: fails a loan
}

func newSource(t *testing.T, size int) *source {
	t.Helper()
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)

	name := filepath.Join(t.TempDir(), "source")
	must(t, os.WriteFile(name, data, 0o600))
	f, err := os.Open(name)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return &source{file: f, data: data, returned: make(chan struct{}, 1)}
}

func (s *source) ReadAt(p []byte, off int64) (int, error) {
	s.reads.Add(1)
	return s.file.ReadAt(p, off)
}

func (s *source) SyscallConn() (syscall.RawConn, error) { return s, nil }

func (s *source) Control(op func(uintptr)) error {
	if nth := s.borrows.Add(1); s.refuse != nil {
		if err := s.refuse(nth); err != nil {
			return err
		}
	}
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	s.borrowed.RLock()
	err = raw.Control(op)
	s.borrowed.RUnlock()
	select {
	case s.returned <- struct{}{}:
	default:
	}
	return err
}

// A sink makes a destination, and a function that closes it and returns all it received.
type sink func(t *testing.T) (dst io.Writer, received func() []byte)

func fileSink(t *testing.T, dir string, flag int) (*os.File, func() []byte) {
	t.Helper()
	f, err := os.OpenFile(filepath.Join(dir, "sink"), os.O_CREATE|os.O_WRONLY|flag, 0o600)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f, func() []byte {
		must(t, f.Close())
		data, err := os.ReadFile(f.Name())
		must(t, err)
		return data
	}
}

// drain reads r in small pieces, so that the sender keeps finding it full.
func drain(t *testing.T, w io.WriteCloser, r io.Reader) (io.Writer, func() []byte) {
	t.Helper()
	var (
		data []byte
		err  error
		done = make(chan struct{})
	)
	go func() {
		defer close(done)
		buf := make([]byte, 1500)
		for err == nil {
			var n int
			n, err = r.Read(buf)
			data = append(data, buf[:n]...)
		}
	}()
	return w, func() []byte {
		must(t, w.Close())
		<-done
		if !errors.Is(err, io.EOF) {
			t.Fatalf("receiving: %v", err)
		}
		return data
	}
}

// tcpPair connects two loopback sockets that hold little between them.
func tcpPair(t *testing.T) (w, r *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	w, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	r, err = listener.AcceptTCP()
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	must(t, w.SetWriteBuffer(4<<10))
	must(t, r.SetReadBuffer(64<<10)) // less than a loopback segment would stall on TCP's timers
	return w, r
}

func pipe(t *testing.T) (w, r *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return w, r
}

func wantBytes(t *testing.T, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		t.Fatalf("received %d bytes, want %d; they differ from byte %d", len(got), len(want), same)
	}
}

// testSink checks Copy's contract for one kind of destination, and which path serves it.
func testSink(t *testing.T, open sink, inKernel bool) {
	t.Helper()
	const size = 1<<20 + 77
	for name, tc := range map[string]struct {
		off, n, want int64
		err          error
	}{
		"whole":          {0, size, size, nil},
		"middle":         {4097, 300_001, 300_001, nil},
		"last byte":      {size - 1, 1, 1, nil},
		"nothing":        {5, 0, 0, nil},
		"short source":   {size - 70_000, 70_001, 70_000, io.ErrUnexpectedEOF},
		"endless range":  {size - 10, math.MaxInt64, 10, io.ErrUnexpectedEOF},
		"past the end":   {size + 1, 1, 0, io.ErrUnexpectedEOF},
		"largest offset": {math.MaxInt64, 1, 0, io.ErrUnexpectedEOF},
		"negative start": {-1, 1, 0, fs.ErrInvalid},
		"negative count": {0, -1, 0, fs.ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			src := newSource(t, size)
			_, err := src.file.Seek(42, io.SeekStart)
			must(t, err)
			dst, received := open(t)

			_, err = io.WriteString(dst, "<")
			must(t, err)
			if written, err := zerocopy.Copy(dst, src, tc.off, tc.n); written != tc.want || !errors.Is(err, tc.err) {
				t.Fatalf("Copy = %d, %v; want %d, %v", written, err, tc.want, tc.err)
			}
			_, err = io.WriteString(dst, ">")
			must(t, err)

			var want []byte
			if tc.want > 0 {
				want = src.data[tc.off:][:tc.want]
			}
			wantBytes(t, received(), []byte("<"+string(want)+">"))
			if pos, err := src.file.Seek(0, io.SeekCurrent); err != nil || pos != 42 {
				t.Errorf("the source's position is %d, %v; want 42", pos, err)
			}
			if reads := src.reads.Load(); tc.err == nil && tc.n > 0 && (reads == 0) != inKernel {
				t.Errorf("%d calls of ReadAt, want a copy in the kernel: %t", reads, inKernel)
			}
		})
	}
}

func TestDestinations(t *testing.T) {
	linux := runtime.GOOS == "linux"
	t.Run("file", func(t *testing.T) {
		testSink(t, func(t *testing.T) (io.Writer, func() []byte) { return fileSink(t, t.TempDir(), 0) }, linux)
	})
	t.Run("appending file", func(t *testing.T) {
		testSink(t, func(t *testing.T) (io.Writer, func() []byte) { return fileSink(t, t.TempDir(), os.O_APPEND) }, false)
	})
	t.Run("pipe", func(t *testing.T) {
		testSink(t, func(t *testing.T) (io.Writer, func() []byte) {
			w, r := pipe(t)
			return drain(t, w, r)
		}, linux)
	})
	t.Run("slow TCP", func(t *testing.T) {
		testSink(t, func(t *testing.T) (io.Writer, func() []byte) {
			w, r := tcpPair(t)
			return drain(t, w, r)
		}, linux)
	})
	t.Run("memory", func(t *testing.T) {
		testSink(t, func(*testing.T) (io.Writer, func() []byte) {
			buf := new(bytes.Buffer)
			return buf, buf.Bytes
		}, false)
	})
}

func TestRangeLongerThanOneSystemCall(t *testing.T) {
	src := newSource(t, 40<<20)
	dst, received := fileSink(t, t.TempDir(), 0)
	_, err := zerocopy.Copy(dst, src.file, 3, 40<<20-3)
	must(t, err)
	wantBytes(t, received(), src.data[3:])
}

type divertedFile struct {
	*os.File
	to *bytes.Buffer
}

func (f divertedFile) Write(p []byte) (int, error) { return f.to.Write(p) }

type divertedConn struct {
	*net.TCPConn
	to *bytes.Buffer
}

func (c divertedConn) Write(p []byte) (int, error) { return c.to.Write(p) }

func TestOverriddenWriteIsNotBypassed(t *testing.T) {
	src := newSource(t, 1000)
	file, _ := fileSink(t, t.TempDir(), 0)
	conn, _ := tcpPair(t)
	var got bytes.Buffer
	for _, dst := range []io.Writer{divertedFile{file, &got}, divertedConn{conn, &got}} {
		got.Reset()
		_, err := zerocopy.Copy(dst, src, 0, 1000)
		must(t, err)
		wantBytes(t, got.Bytes(), src.data)
	}
}

type withoutDescriptor struct{ io.ReaderAt }

func (withoutDescriptor) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }

func TestSourcesWithoutADescriptor(t *testing.T) {
	data := newSource(t, 200_000).data
	for _, src := range []io.ReaderAt{bytes.NewReader(data), withoutDescriptor{bytes.NewReader(data)}} {
		dst, received := fileSink(t, t.TempDir(), 0)
		_, err := zerocopy.Copy(dst, src, 9, 199_991)
		must(t, err)
		wantBytes(t, received(), data[9:])
	}
}

func TestDeadlineStopsACopyThatCanThenResume(t *testing.T) {
	const size = 4 << 20
	src := newSource(t, size)
	w, r := tcpPair(t)
	must(t, w.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
	written, err := zerocopy.Copy(w, src, 0, size)
	if !errors.Is(err, os.ErrDeadlineExceeded) || written >= size {
		t.Fatalf("Copy = %d, %v; want a part and ErrDeadlineExceeded", written, err)
	}

	must(t, w.SetWriteDeadline(time.Time{}))
	_, received := drain(t, w, r)
	_, err = zerocopy.Copy(w, src, written, size-written)
	must(t, err)
	wantBytes(t, received(), src.data)
}

func TestConcurrentCopiesShareASource(t *testing.T) {
	src := newSource(t, 500_000)
	var (
		copies   sync.WaitGroup
		received [8]func() []byte
	)
	for i := range received {
		var dst io.Writer
		dst, received[i] = fileSink(t, t.TempDir(), i%2*os.O_APPEND)
		copies.Go(func() {
			if _, err := zerocopy.Copy(dst, src.file, int64(i)*1000, 400_000); err != nil {
				t.Error(err)
			}
		})
	}
	copies.Wait()
	for i := range received {
		wantBytes(t, received[i](), src.data[i*1000:][:400_000])
	}
}

func TestClosedEndsAreReportedAsClosed(t *testing.T) {
	src, closedSrc := newSource(t, 10), newSource(t, 10)
	file, _ := fileSink(t, t.TempDir(), 0)
	closedFile, _ := fileSink(t, t.TempDir(), 0)
	closedConn, _ := tcpPair(t)
	must(t, errors.Join(closedSrc.file.Close(), closedFile.Close(), closedConn.Close()))

	for name, tc := range map[string]struct {
		dst  io.Writer
		src  *os.File
		want error
	}{
		"source": {file, closedSrc.file, fs.ErrClosed},
		"file":   {closedFile, src.file, fs.ErrClosed},
		"socket": {closedConn, src.file, net.ErrClosed},
	} {
		if written, err := zerocopy.Copy(tc.dst, tc.src, 0, 10); written != 0 || !errors.Is(err, tc.want) {
			t.Errorf("closed %s: Copy = %d, %v; want 0, %v", name, written, err, tc.want)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

type readerAtFunc func([]byte, int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, off int64) (int, error) { return f(p, off) }

func TestPartialReadsAndWrites(t *testing.T) {
	broken := errors.New("broken")
	writes := func(n int, err error) io.Writer {
		return writerFunc(func([]byte) (int, error) { return n, err })
	}
	reads := func(n int, err error) io.ReaderAt {
		return readerAtFunc(func([]byte, int64) (int, error) { return n, err })
	}
	for name, tc := range map[string]struct {
		dst  io.Writer
		src  io.ReaderAt
		want int64
		err  error
	}{
		"failed write":      {writes(3, broken), reads(10, nil), 3, broken},
		"short write":       {writes(3, nil), reads(10, nil), 3, io.ErrShortWrite},
		"failed read":       {io.Discard, reads(4, broken), 4, broken},
		"stuck read":        {io.Discard, reads(0, nil), 0, io.ErrNoProgress},
		"EOF with the last": {io.Discard, reads(10, io.EOF), 10, nil},
	} {
		if written, err := zerocopy.Copy(tc.dst, tc.src, 0, 10); written != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("%s: Copy = %d, %v; want %d, %v", name, written, err, tc.want, tc.err)
		}
	}
}
