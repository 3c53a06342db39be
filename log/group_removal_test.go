package log_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// groupRig is a store on a simulated disk, whose topic "t" has ten records.
type groupRig struct {
	disk  *simfs.Disk
	dir   string
	store *log.Store
	p     *log.Partition
	group *log.Group // "g", not yet stored
}

func newGroupRig(t *testing.T) groupRig {
	disk := simfs.New(simfs.Traits{Plain: true}, 1)
	mount, unmount := disk.Mount()
	t.Cleanup(unmount)
	dir := mount + "/data"
	s := openStore(t, dir, log.Options{Logger: slog.New(slog.DiscardHandler)})
	p := must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	appendMany(t, p, 10)
	return groupRig{disk, dir, s, p, must(s.Group("g"))}
}

func (r groupRig) retainUntilConsumed(t *testing.T) {
	check(t, errOf(r.store.EnsureTopic("t", log.Config{RetainUntilConsumed: true})))
}

// interrupt starts other at the first disk call that at accepts, and holds that call
// back so that other gets as far as it can. The channel is closed when other has ended.
func (r groupRig) interrupt(at func(simfs.Call) bool, other func()) <-chan struct{} {
	done := make(chan struct{})
	var started atomic.Bool
	r.disk.Intercept(func(c simfs.Call) error {
		if !at(c) || started.Swap(true) {
			return nil
		}
		go func() {
			defer close(done)
			other()
		}()
		select {
		case <-done:
		case <-time.After(30 * time.Millisecond): // other waits for this call, which nothing shows
		}
		return nil
	})
	return done
}

func changesState(c simfs.Call) bool {
	return c.Op.Changes() && strings.Contains(c.Path, catalog.StateTopic)
}

func changesPartition(c simfs.Call) bool { return c.Op.Changes() && strings.Contains(c.Path, "t-0") }

// placings are the ways to put "g" at the oldest record.
var placings = map[string]func(groupRig) error{
	"Claim":       func(r groupRig) error { return errOf(r.group.Claim(r.p)) },
	"Reset":       func(r groupRig) error { return r.group.Reset(r.p, log.Oldest) },
	"ResetToTime": func(r groupRig) error { return r.group.ResetToTime(r.p, time.UnixMilli(0)) },
}

func TestAClaimDuringACutShowsWhatTheCutLeaves(t *testing.T) {
	t.Parallel()
	r := newGroupRig(t)
	check(t, r.group.Reset(r.p, log.Newest))
	var began log.Progress
	var c *log.Claim
	done := r.interrupt(changesState, func() {
		c = must(r.group.Claim(r.p))[0]
		began = c.Progress()
	})
	check(t, r.p.TruncateAfter(4))
	<-done
	if began.Offset != 5 || c.Err() != nil {
		t.Fatalf("the claim began at %d, with the error %v", began.Offset, c.Err())
	}
}

func TestAClaimKnowsOfACutThatReadersSee(t *testing.T) {
	t.Parallel()
	r := newGroupRig(t)
	c := claim(t, r.store, "g", r.p)
	var err error
	done := r.interrupt(func(c simfs.Call) bool { return c.Op == simfs.Rename && changesPartition(c) }, func() {
		if _, end := r.p.Bounds(); end != 5 {
			t.Errorf("the cut does not show yet: the end is %d", end)
		}
		err = c.Err()
	})
	check(t, r.p.TruncateAfter(4))
	<-done
	wantErr(t, err, log.ErrTruncated)
}

func TestAGroupIsPlacedDuringACut(t *testing.T) {
	t.Parallel()
	for name, place := range placings {
		t.Run(name, func(t *testing.T) {
			r := newGroupRig(t)
			check(t, must(r.store.Group("other")).Reset(r.p, log.Oldest))
			check(t, r.p.Reset(100))
			var err error
			done := r.interrupt(changesPartition, func() { err = place(r) })
			check(t, r.p.Reset(3))
			<-done
			check(t, err)
			wantProgress(t, r.store, r.p, log.Progress{Offset: 3})
		})
	}
}

func TestAGroupPlacedDuringRetentionMissesNothing(t *testing.T) {
	t.Parallel()
	for name, place := range placings {
		t.Run(name, func(t *testing.T) {
			r := newGroupRig(t)
			check(t, must(r.store.Group("other")).Reset(r.p, 7))
			var err error
			done := r.interrupt(changesPartition, func() { err = place(r) })
			r.retainUntilConsumed(t)
			<-done
			check(t, err)
			check(t, r.p.TruncateBefore(0)) // waits for retention
			wantLag(t, r.store, 3, 0)
		})
	}
}

func TestRetentionSparesAGroupThatIsBeingPlaced(t *testing.T) {
	t.Parallel()
	for name, place := range placings {
		t.Run(name, func(t *testing.T) {
			r := newGroupRig(t)
			check(t, must(r.store.Group("other")).Reset(r.p, 7))
			placed := make(chan struct{})
			done := r.interrupt(changesState, func() {
				r.retainUntilConsumed(t)
				<-placed
			})
			err := place(r)
			close(placed)
			<-done
			check(t, err)
			check(t, r.p.TruncateBefore(0)) // waits for retention
			wantLag(t, r.store, 10, 0)
		})
	}
}

func TestACutThatFailsStillTakesGroupsBack(t *testing.T) {
	t.Parallel()
	faults := map[string]func(simfs.Call) error{
		"the clamp": func(c simfs.Call) error {
			if changesState(c) && c.Op == simfs.Write {
				return simfs.ErrNoSpace
			}
			return nil
		},
		"a rename": func(c simfs.Call) error {
			if changesPartition(c) && c.Op == simfs.Rename {
				return simfs.ErrIO
			}
			return nil
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			r := newGroupRig(t)
			c := claim(t, r.store, "g", r.p)
			check(t, c.Commit(log.Progress{Offset: 10}))
			r.disk.Intercept(fault)
			wantErr(t, r.p.TruncateAfter(4), log.ErrFailed)
			r.disk.Intercept(func(simfs.Call) error { return nil })
			wantErr(t, c.Err(), log.ErrTruncated)
			wantProgress(t, r.store, r.p, log.Progress{Offset: 5})

			wantErr(t, r.store.Close(), log.ErrFailed)
			s := openStore(t, r.dir, log.Options{})
			wantProgress(t, s, must(s.Topic("t")).Partitions()[0], log.Progress{Offset: 5})
		})
	}
}

func TestAReadOnlyStoreShowsNoGroupBeyondTheEnd(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	appendAll(t, p, value("a"))
	c := claim(t, s, "g", p)
	reader, followed := reopen(t, dir, log.Options{ReadOnly: true})
	appendAll(t, p, value("b"), value("c"), value("d"))
	check(t, c.Commit(log.Progress{Offset: 3}))
	if got := must(must(reader.Group("g")).Progress(followed)); got.Offset != 3 {
		t.Fatalf("beside the writer the group is at %d, want 3", got.Offset)
	}

	// A crash comes after the cut, and before the groups are taken back.
	crashed := readTree(t, dir)
	check(t, p.TruncateAfter(1))
	maps.DeleteFunc(crashed, func(name string, _ []byte) bool { return strings.HasPrefix(name, "t-0/") })
	for name, data := range readTree(t, filepath.Join(dir, "t-0")) {
		crashed["t-0/"+name] = data
	}
	dir = crashed.write(t)
	for _, readOnly := range []bool{true, false} {
		s, p := reopen(t, dir, log.Options{ReadOnly: readOnly})
		if got := must(must(s.Group("g")).Progress(p)); got.Offset != 2 {
			t.Errorf("with ReadOnly %t the group is at %d, want 2", readOnly, got.Offset)
		}
	}
}

func TestWaitingForTheEndFollowsACut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newGroupRig(t)
		check(t, r.group.Reset(r.p, 5))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		done := make(chan error)
		go func() { done <- r.group.Wait(ctx, r.p, log.Newest) }()
		synctest.Wait()
		check(t, r.p.TruncateAfter(4))
		check(t, <-done)
	})
}

func TestAClaimEndsWithItsTopic(t *testing.T) {
	t.Parallel()
	r := newGroupRig(t)
	c := claim(t, r.store, "g", r.p)
	check(t, r.store.DeleteTopic("t"))
	again := must(r.store.EnsureTopic("t", log.Config{})).Partitions()[0]
	appendMany(t, again, 10)
	wantErr(t, c.Err(), log.ErrClosed)
	wantErr(t, c.Commit(log.Progress{Offset: 3}), log.ErrClosed)
	wantErr(t, errOf(r.group.Claim(r.p)), log.ErrClosed)
	wantErr(t, r.store.DeleteGroup("g"), log.ErrNotFound)
}

// Lag reads a partition that has a marker, and so can be held up between reading the
// progress and the bounds of the next topic.
func TestLagAllowsForWhatChangesMeanwhile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(r groupRig) error
		topics int
	}{
		"consumed and removed": {func(r groupRig) error { return errors.Join(r.group.Reset(r.p, 9), r.p.TruncateBefore(9)) }, 2},
		"cut":                  {func(r groupRig) error { return r.p.TruncateAfter(1) }, 2},
		"deleted":              {func(r groupRig) error { return r.store.DeleteTopic("t") }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newGroupRig(t)
			first := must(r.store.EnsureTopic("a", log.Config{})).Partitions()[0]
			check(t, r.store.Update(func(tx *log.Tx) error { return errors.Join(tx.Append(first, value("x")), tx.Append(r.p, value("x"))) }))
			check(t, errors.Join(r.group.Reset(first, 0), r.group.Reset(r.p, 5)))
			var once sync.Once
			r.disk.Intercept(func(call simfs.Call) error {
				if call.Op == simfs.Read && strings.Contains(call.Path, "a-0") {
					once.Do(func() { check(t, c.change(r)) })
				}
				return nil
			})
			lags, err := r.group.Lag()
			check(t, err)
			if last := lags[len(lags)-1]; len(lags) != c.topics || last.Missed != 0 || last.Offset > last.End {
				t.Fatalf("the lags are %+v", lags)
			}
		})
	}
}

func TestCommitRefusesImpossibleRetries(t *testing.T) {
	t.Parallel()
	r := newGroupRig(t)
	c := claim(t, r.store, "g", r.p)
	for retry, want := range map[log.RetryState]error{
		{Attempts: -1}:                        log.ErrInvalid,
		{Attempts: math.MaxInt}:               log.ErrInvalid,
		{Due: time.Unix(math.MaxInt64/2, 0)}:  log.ErrInvalid,
		{Due: time.Unix(-math.MaxInt64/2, 0)}: log.ErrInvalid,
		{Offset: -1}:                          log.ErrOutOfRange,
		{Offset: 10}:                          log.ErrOutOfRange,
		{Offset: math.MaxInt64}:               log.ErrOutOfRange,
	} {
		wantErr(t, c.Commit(log.Progress{Offset: 1, Retries: []log.RetryState{retry}}), want)
	}
	wantProgress(t, r.store, r.p, log.Progress{})
	check(t, c.Commit(log.Progress{Retries: []log.RetryState{{Offset: 8}, {Offset: 9, Attempts: 1, Due: time.Now()}}}))
}
