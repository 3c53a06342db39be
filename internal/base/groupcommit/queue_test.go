package groupcommit

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

type member struct {
	Ticket
	name              byte
	commits, returned int
}

// TestGroups has the members a to e arrive in that order, during the commit of a.
func TestGroups(t *testing.T) {
	for name, c := range map[string]struct {
		maxGroup  int
		postponed string // each of these is postponed once
		want      []string
	}{
		"those who wait share a commit":   {10, "", []string{"a", "bcde"}},
		"a group has a limit":             {3, "", []string{"a", "bcd", "e"}},
		"one at a time":                   {1, "", []string{"a", "b", "c", "d", "e"}},
		"the postponed keep their order":  {10, "ce", []string{"a", "bcde", "ce"}},
		"the postponed go before the new": {3, "d", []string{"a", "bcd", "de"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var groups []string
				allArrived := make(chan struct{})
				q := New(c.maxGroup, func(group []*member) {
					<-allArrived
					synctest.Wait() // for anyone who has been woken too early to return
					var names []byte
					for _, m := range group {
						if m.returned > 0 {
							t.Errorf("%c has returned before its commit", m.name)
						}
						names = append(names, m.name)
						m.commits++
						if m.commits == 1 && strings.IndexByte(c.postponed, m.name) >= 0 {
							m.Postpone()
						}
					}
					groups = append(groups, string(names))
				})
				done := make(chan struct{}, 5)
				for _, name := range []byte("abcde") {
					go func() {
						m := &member{name: name}
						if err := q.Do(m); err != nil {
							t.Error(err)
						}
						m.returned++
						done <- struct{}{}
					}()
					synctest.Wait()
				}
				close(allArrived)
				for range cap(done) {
					<-done
				}
				if !slices.Equal(groups, c.want) {
					t.Errorf("got %q, want %q", groups, c.want)
				}
			})
		})
	}
}

func TestAMemberCanJoinAnIdleQueueAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, m := New(10, func(group []*member) { group[0].commits++ }), new(member)
		err := errors.Join(q.Do(m), q.Do(m))
		if m.commits != 2 || err != nil {
			t.Errorf("%d commits and %v, want 2 and no error", m.commits, err)
		}
	})
}

// TestAPanicLeavesNobodyWaiting has b panic in its commit of b and c, while d waits.
func TestAPanicLeavesNobodyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		allArrived := make(chan struct{})
		q := New(2, func(group []*member) {
			<-allArrived
			if group[0].name != 'a' {
				panic("a bug")
			}
		})
		errPanicked := errors.New("panicked")
		got := make([]error, 5)
		do := func(i int) {
			defer func() {
				if recover() != nil {
					got[i] = errPanicked
				}
			}()
			got[i] = q.Do(&member{name: "abcde"[i]})
		}
		for i := range 4 {
			go do(i)
			synctest.Wait()
		}
		close(allArrived)
		synctest.Wait()
		do(4)
		want := []error{nil, errPanicked, ErrAbandoned, ErrAbandoned, ErrAbandoned}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
