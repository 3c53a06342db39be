package log_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// A logger's handler can panic under the lock. Here the disk stands in for it.
func TestAPanicLeavesTheAppendLockFree(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		disk := simfs.New(simfs.Traits{Plain: true}, 0)
		dir, unmount := disk.Mount()
		t.Cleanup(unmount)
		s, p := create(t, dir, log.Config{Sync: mode})
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Write && strings.HasSuffix(call.Path, ".log") {
				disk.Intercept(nil)
				panic("under the lock")
			}
			return nil
		})
		func() {
			defer func() {
				if recover() == nil {
					t.Fatalf("%v: the append did not panic", mode)
				}
			}()
			_, _ = p.Append(value("lost"))
		}()
		check(t, errOf(p.Append(value("next"))))
		check(t, s.Close())
	}
}

// The server and the commands recover from a panic, so the store must outlive one in a shared commit.
func TestAPanicInASharedCommitLeavesNobodyWaiting(t *testing.T) {
	t.Parallel()
	small := func(_ *log.Store, p *log.Partition) error { return errOf(p.Append(value("small"))) }
	large := func(_ *log.Store, p *log.Partition) error {
		return errOf(p.Append(value(strings.Repeat("x", 512<<10))))
	}
	update := func(s *log.Store, p *log.Partition) error {
		return s.Update(func(tx *log.Tx) error { return tx.Append(p, value("update")) })
	}
	for name, c := range map[string]struct {
		do   func(*log.Store, *log.Partition) error
		file string // whose write panics
		want error  // of the next call
	}{
		"the journal's flush": {small, "furrow.journal", nil},
		"a partition's group": {large, ".log", log.ErrFailed},
		"a round":             {update, ".log", log.ErrFailed},
		"a round's flush":     {update, "furrow.journal", log.ErrFailed},
	} {
		t.Run(name, func(t *testing.T) {
			upkeepDisk(t, simfs.Traits{Plain: true}, func(t *testing.T, disk *simfs.Disk, dir string) {
				s, p := create(t, dir, log.Config{})
				check(t, c.do(s, p))
				disk.Intercept(func(call simfs.Call) error {
					if call.Op == simfs.Write && strings.Contains(call.Path, c.file) {
						disk.Intercept(nil)
						panic("in the commit")
					}
					return nil
				})
				func() {
					defer func() {
						if recover() == nil {
							t.Fatal("the commit did not panic")
						}
					}()
					_ = c.do(s, p)
				}()
				acknowledged := 1
				for range 2 {
					err := c.do(s, p)
					if !errors.Is(err, c.want) {
						t.Fatalf("after the panic: got %v, want %v", err, c.want)
					}
					if err == nil {
						acknowledged++
					}
				}
				if err := s.Close(); !errors.Is(err, log.ErrFailed) {
					check(t, err)
				}

				s, p = reopen(t, dir, log.Options{})
				check(t, c.do(s, p))
				acknowledged++
				recs, err := drain(p.Records(log.Oldest))
				check(t, err)
				if len(recs) != acknowledged && len(recs) != acknowledged+1 { // The one that panicked is in doubt.
					t.Errorf("%d records, after %d were acknowledged", len(recs), acknowledged)
				}
				check(t, s.Close())
			})
		})
	}
}
