package groupcommit

import (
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
						q.Do(m)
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
		q.Do(m)
		q.Do(m)
		if m.commits != 2 {
			t.Errorf("%d commits, want 2", m.commits)
		}
	})
}
