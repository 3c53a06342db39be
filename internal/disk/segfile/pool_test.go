package segfile

import (
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSegments returns n segments in one pool. Each log file is one byte, its base.
func newSegments(t *testing.T, n, limit int, suffix string) (*simfs.Disk, *Dir, []*Segment) {
	t.Helper()
	disk := simfs.New(simfs.Traits{LikeWindows: true}, 0)
	dir := &Dir{FS: disk, Path: "/", Pool: NewPool(limit)}
	var segments []*Segment
	for base := range int64(n) {
		s := dir.Segment(base, suffix)
		check(t, vfs.Replace(disk, s.Path(), []byte{byte(base)}))
		t.Cleanup(s.Close)
		segments = append(segments, s)
	}
	return disk, dir, segments
}

func read(t *testing.T, s *Segment) {
	t.Helper()
	var got [1]byte
	if _, err := s.ReadAt(got[:], 0); err != nil || int64(got[0]) != s.Base {
		t.Errorf("segment %d gave %d, %v", s.Base, got[0], err)
	}
}

func wantOpen(t *testing.T, disk *simfs.Disk, segments []*Segment, want ...int64) {
	t.Helper()
	var got []int64
	for _, s := range segments {
		if s.log.file != nil {
			got = append(got, s.Base)
		}
	}
	if !slices.Equal(got, want) || disk.Handles() != len(want) {
		t.Errorf("segments %v are open, with %d descriptors; want %v", got, disk.Handles(), want)
	}
}

func TestWhichSegmentsThePoolEvicts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name     string
		limit    int
		reserved int
		reads    []int
		open     []int64
	}{
		{"none within the limit", 3, 0, []int{0, 1, 2, 0}, []int64{0, 1, 2}},
		{"the oldest", 3, 0, []int{0, 1, 2, 3}, []int64{1, 2, 3}},
		{"not one that was read again", 3, 0, []int{0, 1, 2, 3, 1, 4}, []int64{1, 3, 4}},
		{"more for reserved places", 3, 1, []int{0, 1, 2}, []int64{1, 2}},
		{"all but one when every place is reserved", 2, 5, []int{0, 1, 2}, []int64{2}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			disk, dir, segments := newSegments(t, 5, c.limit, segment.Log)
			dir.Pool.Reserve(c.reserved)
			for _, i := range c.reads {
				read(t, segments[i])
			}
			wantOpen(t, disk, segments, c.open...)
		})
	}
}

func TestTheLimitIsExceededOnlyWhileFilesAreInUse(t *testing.T) {
	t.Parallel()
	disk, _, segments := newSegments(t, 2, 1, segment.Log)
	check(t, segments[0].log.with(func(vfs.File) error {
		return segments[1].log.with(func(vfs.File) error {
			wantOpen(t, disk, segments, 0, 1)
			return nil
		})
	}))
	wantOpen(t, disk, segments, 0)
}

func TestConcurrentReadersLeaveThePoolWithinItsLimit(t *testing.T) {
	t.Parallel()
	disk, _, segments := newSegments(t, 6, 2, segment.Log)
	var readers sync.WaitGroup
	for first := range 4 {
		readers.Go(func() {
			for i := range 300 {
				read(t, segments[(first+i)%len(segments)])
			}
		})
	}
	readers.Wait()
	if disk.Handles() > 2 {
		t.Errorf("%d files are open, want at most 2", disk.Handles())
	}
}

func TestAFailedReadTakesNoPlace(t *testing.T) {
	t.Parallel()
	disk, dir, segments := newSegments(t, 2, 2, segment.Log)
	read(t, segments[0])
	segments[0].Close()
	check(t, disk.Remove(segments[1].Path()))
	for i, want := range []error{logerr.ErrClosed, logerr.ErrCorrupt} {
		if _, err := segments[i].ReadAt(make([]byte, 1), 0); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	wantOpen(t, disk, segments)
	if len(dir.Pool.open) > 0 {
		t.Errorf("%d places are taken", len(dir.Pool.open))
	}
}

func TestSegmentsFollowARenameAsFarAsItGot(t *testing.T) {
	t.Parallel()
	for renamed, want := range []error{simfs.ErrIO, simfs.ErrIO, nil} {
		disk, dir, segments := newSegments(t, 2, 2, segment.Log+".swap")
		read(t, segments[0])
		read(t, segments[1])
		err := Renaming(segments, func() error {
			for _, s := range segments[:renamed] {
				check(t, disk.Rename(s.Path(), dir.File(s.Base, segment.Log)))
			}
			return want
		})
		if !errors.Is(err, want) {
			t.Errorf("after %d renames: got %v, want %v", renamed, err, want)
		}
		read(t, segments[0])
		read(t, segments[1])
	}
}

func newHostSegment(t *testing.T) *Segment {
	t.Helper()
	dir := &Dir{FS: vfs.Host, Path: t.TempDir(), Pool: NewPool(1)}
	s := dir.Segment(0, segment.Log)
	check(t, os.WriteFile(s.Path(), []byte{0}, 0o600))
	t.Cleanup(s.Close)
	return s
}

func TestReadAtDoesNotAllocate(t *testing.T) {
	s, p := newHostSegment(t), make([]byte, 1)
	allocations := testing.AllocsPerRun(100, func() {
		_, err := s.ReadAt(p, 0)
		check(t, err)
	})
	if allocations != 0 {
		t.Errorf("a read makes %v allocations", allocations)
	}
}

// Such a call may block on a pipe, and Close needs the log file's lock.
func TestACallOnTheDescriptorHoldsNoLock(t *testing.T) {
	t.Parallel()
	s := newHostSegment(t)
	conn, err := s.SyscallConn()
	check(t, err)
	free := false
	check(t, conn.Control(func(uintptr) {
		free = s.log.mu.TryLock()
		if free {
			s.log.mu.Unlock()
		}
	}))
	if !free {
		t.Error("the log file's lock is held during the call")
	}
}

// Compaction deletes a segment, and then gives its name to the new file.
func TestASegmentThatWasMissingAndIsBackCountsAsReplaced(t *testing.T) {
	t.Parallel()
	_, dir, segments := newSegments(t, 1, 2, segment.Log)
	s := dir.Segment(segments[0].Base, segment.Log)
	check(t, dir.FS.Rename(s.Path(), s.Path()+".swap"))
	if _, err := s.ReadAt(make([]byte, 1), 0); err == nil || s.Replaced() {
		t.Fatalf("while it is missing: the read gives %v, and Replaced %t", err, s.Replaced())
	}
	check(t, dir.FS.Rename(s.Path()+".swap", s.Path()))
	if !s.Replaced() {
		t.Error("the new file is taken for the old, so a reader would give up")
	}
}
