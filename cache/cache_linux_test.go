package cache

import (
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const mib = 1 << 20

// evict empties the file's cache without the code under test, and skips the
// test on a file system, such as tmpfs, that has nowhere to evict to.
func evict(t *testing.T, f *os.File) {
	t.Helper()
	must(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	if resident, _, err := Resident(f); err != nil || resident != 0 {
		var mount unix.Statfs_t
		must(t, unix.Fstatfs(int(f.Fd()), &mount))
		if mount.Type == unix.EXT4_SUPER_MAGIC || mount.Type == unix.XFS_SUPER_MAGIC {
			t.Fatalf("after eviction Resident = %d, %v", resident, err)
		}
		t.Skip("the temporary directory's file system does not evict")
	}
}

func coldFile(t *testing.T, size int64) *os.File {
	t.Helper()
	f := syncedFile(t, size)
	evict(t, f)
	return f
}

func warmFile(t *testing.T, size int64) *os.File {
	t.Helper()
	coldFile(t, pageBytes)
	return syncedFile(t, size)
}

func wantResident(t *testing.T, f syscall.Conn, want int64) {
	t.Helper()
	if got, _, err := Resident(f); err != nil || got != want {
		t.Fatalf("Resident = %d, %v; want %d", got, err, want)
	}
}

// awaitResident has to poll: the kernel announces the end of a read-ahead only
// to a reader, and reading would itself fill the cache.
func awaitResident(t *testing.T, f syscall.Conn, want int64) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); runtime.Gosched() {
		if got, _, err := Resident(f); err != nil || got >= want {
			break
		}
	}
	wantResident(t, f, want)
}

func TestReadAheadFetchesTheWholeRange(t *testing.T) {
	const size = 32 * mib // several times what one WILLNEED call fetches
	for name, tc := range map[string]struct{ off, n, want int64 }{
		"whole file":     {0, size, size},
		"unaligned":      {mib + 1, 24 * mib, 24*mib + pageBytes},
		"one byte":       {5 * mib, 1, pageBytes},
		"over the end":   {30 * mib, math.MaxInt64, 2 * mib},
		"beyond the end": {math.MaxInt64, math.MaxInt64, 0},
		"empty":          {0, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := coldFile(t, size)
			must(t, ReadAhead(f, tc.off, tc.n))
			awaitResident(t, f, tc.want)
		})
	}
}

func TestDropEvictsItsRange(t *testing.T) {
	const size = 8 * mib
	for name, tc := range map[string]struct{ off, n, want int64 }{
		"whole file":      {0, size, 0},
		"middle":          {2 * mib, 4 * mib, 4 * mib},
		"unaligned start": {3 * mib, mib, 6 * mib},
		"over the end":    {6 * mib, math.MaxInt64, 6 * mib},
		"beyond the end":  {size, 1, size},
		"empty":           {0, 0, size},
	} {
		t.Run(name, func(t *testing.T) {
			f := warmFile(t, size)
			must(t, Drop(f, tc.off, tc.n))
			wantResident(t, f, tc.want)
		})
	}
}

func TestDropBehindAScanLeavesNothingAndSparesWhatIsAhead(t *testing.T) {
	const size, step = 9*mib + 123, 100_000
	f := warmFile(t, size)
	for off := int64(0); off < size; off += step {
		must(t, Drop(f, off, step))
		resident, _, err := Resident(f)
		must(t, err)
		if ahead := max(size-off-step, 0); resident < ahead || resident > ahead+maxFolioBytes+pageBytes {
			t.Fatalf("dropped up to %d: %d bytes resident, %d still to be read", off+step, resident, ahead)
		}
	}
	wantResident(t, f, 0)
}

func TestDropKeepsUnsyncedData(t *testing.T) {
	f := syncedFile(t, mib)
	_, err := f.WriteAt([]byte("fresh"), 1000)
	must(t, err)
	must(t, Drop(f, 0, mib))
	got := make([]byte, 5)
	if _, err := f.ReadAt(got, 1000); err != nil || string(got) != "fresh" {
		t.Fatalf("read back %q, %v", got, err)
	}
}

func TestResidentNeverExceedsSize(t *testing.T) {
	for _, want := range []int64{0, 1, pageBytes, mib + 1} {
		resident, size, err := Resident(syncedFile(t, want))
		if err != nil || resident != want || size != want {
			t.Errorf("Resident = %d, %d, %v; want %d twice", resident, size, err, want)
		}
	}
}

func TestBothCountersSeeScatteredPages(t *testing.T) {
	const pages = 1000
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	size := pages*pageBytes - 7
	f := coldFile(t, size)
	fd := int(f.Fd())
	must(t, unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM)) // a read then brings in only its own page

	const want = 137
	for _, page := range append(rand.New(rand.NewPCG(seed, 0)).Perm(pages - 1)[:want-1], pages-1) {
		_, err := f.ReadAt(make([]byte, 1), int64(page)*pageBytes)
		must(t, err)
	}
	if got, ok := cachestatPages(fd, size); ok && got != want {
		t.Errorf("cachestat counts %d pages, want %d", got, want)
	}
	for _, window := range []int64{pageBytes, 7 * pageBytes, mincoreWindowBytes} {
		if got, err := mincorePages(fd, size, window); err != nil || got != want {
			t.Errorf("mincore by %d bytes counts %d pages, %v; want %d", window, got, err, want)
		}
	}
}

func TestResidentIsRefusedRatherThanInvented(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to look at its file as another user")
	}
	name := coldFile(t, mib).Name()
	must(t, os.Chmod(name, 0o644))
	f, err := os.Open(name)
	must(t, err)
	defer f.Close()

	// The identity is the thread's, and a thread left locked ends with its goroutine.
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		const nobody = 65534
		if err := unix.Setfsuid(nobody); err != nil {
			t.Error(err)
			return
		}
		// Some kernels answer anyone, and then the answer must be true.
		if resident, _, err := Resident(f); resident != 0 || err != nil && !errors.Is(err, fs.ErrPermission) {
			t.Errorf("Resident = %d, %v; want 0 or ErrPermission", resident, err)
		}
	}()
	<-done
}

// controlOnly lends a descriptor that is closed when the callback returns.
// Its Read and Write panic.
type controlOnly struct {
	syscall.RawConn
	name string
}

func (c controlOnly) SyscallConn() (syscall.RawConn, error) { return c, nil }

func (c controlOnly) Control(op func(uintptr)) error {
	f, err := os.Open(c.name)
	if err != nil {
		return err
	}
	op(f.Fd())
	return f.Close()
}

func TestOnlyControlIsUsed(t *testing.T) {
	f := controlOnly{name: warmFile(t, 4*mib).Name()}
	must(t, Drop(f, 0, 4*mib))
	wantResident(t, f, 0)
	must(t, ReadAhead(f, 0, mib))
	awaitResident(t, f, mib)
}

func TestFileErrorsAreReturned(t *testing.T) {
	for want, f := range map[error]syscall.Conn{
		fs.ErrClosed:   failingConn{fs.ErrClosed},
		fs.ErrNotExist: controlOnly{name: t.TempDir() + "/missing"},
	} {
		for name, hint := range hints {
			if err := hint(f, 0, 1); !errors.Is(err, want) {
				t.Errorf("%s = %v, want %v", name, err, want)
			}
		}
		if _, _, err := Resident(f); !errors.Is(err, want) {
			t.Errorf("Resident = %v, want %v", err, want)
		}
	}
}
