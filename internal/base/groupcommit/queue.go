// Package groupcommit lets concurrent callers share a write and a sync. There is no
// timer and no goroutine: those that arrive during one commit make up the next, and
// the first of them carries it out.
//
// The members of a commit mostly come straight back with more. If the next began without
// them, they would fall into two groups that take turns, at twice the syncs. So it begins
// once they have all had the processor, or have had as long for that as their commit took.
package groupcommit

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"
)

// ErrAbandoned means that a commit has panicked. Nobody knows how far it got, so its queue
// carries out no other.
var ErrAbandoned = errors.New("an earlier commit ended in a panic")

// Ticket is a place in a [Queue]. Embed one in whatever is to be committed.
type Ticket struct {
	// woken is not a channel, because one made inside a testing/synctest bubble could
	// not be used again outside it.
	woken     sync.WaitGroup
	leads     bool // when woken: lead the next group; otherwise the work is done
	postponed bool
	abandoned bool
	group     uint64 // the number of the one that it was in
}

func (t *Ticket) ticket() *Ticket { return t }

// Postpone moves a member of the commit under way to the front of the next group.
// The first member of a group cannot be postponed.
func (t *Ticket) Postpone() { t.postponed = true }

// Member is a type that embeds a [Ticket].
type Member interface{ ticket() *Ticket }

// Queue gathers members into groups. It is safe for concurrent use.
type Queue[T Member] struct {
	commit   func(group []T)
	maxGroup int

	mu        sync.Mutex // guards the six below
	abandoned bool
	waiting   []T
	led       bool
	ended     uint64 // the number of the last group
	waking    int    // its members that have yet to run, while the next group waits for them
	wakeBy    time.Time

	// These belong to the leader.
	group   []T
	crowded bool // the last group had more than one member
}

// New returns a queue that calls commit with one group at a time, of at most maxGroup
// members in the order of their arrival.
func New[T Member](maxGroup int, commit func(group []T)) *Queue[T] {
	return &Queue[T]{commit: commit, maxGroup: maxGroup}
}

// Do returns nil once m has been part of a commit. If a commit panics, the panic goes to
// its leader's caller, and all others get [ErrAbandoned], then and later.
func (q *Queue[T]) Do(m T) error {
	t := m.ticket()
	if !q.join(m) {
		t.woken.Wait()
		if t.abandoned {
			return ErrAbandoned
		}
		if !t.leads {
			q.woke(t.group)
			return nil
		}
	}
	if q.crowded {
		runtime.Gosched() // lets the last group's members come back in time for this one
	}
	group := q.takeGroup()
	began := time.Now()
	q.commitOrAbandon(group)
	q.finish(group[1:], began)
	return nil
}

func (q *Queue[T]) commitOrAbandon(group []T) {
	returned := false
	defer func() {
		if !returned {
			q.abandon(group[1:])
		}
	}()
	q.commit(group)
	returned = true
}

// abandon wakes the members other than the leader, and all who wait.
func (q *Queue[T]) abandon(others []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range slices.Concat(others, q.waiting) {
		t := m.ticket()
		t.abandoned = true
		t.woken.Done()
	}
	q.abandoned, q.waiting, q.group = true, nil, nil
}

// join reports whether m leads at once.
func (q *Queue[T]) join(m T) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := m.ticket()
	t.leads, t.postponed, t.abandoned = false, false, q.abandoned
	if q.abandoned {
		return false
	}
	q.waiting = append(q.waiting, m)
	if q.led {
		t.woken.Add(1)
		return false
	}
	q.led = true
	return true
}

func (q *Queue[T]) takeGroup() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.waiting), q.maxGroup)
	q.group = append(q.group[:0], q.waiting[:n]...)
	q.waiting = slices.Delete(q.waiting, 0, n)
	q.crowded = n > 1
	return q.group
}

// finish wakes the members other than the leader, and queues again those that are postponed.
func (q *Queue[T]) finish(others []T, began time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended++
	postponed := others[:0]
	for _, m := range others {
		t := m.ticket()
		if t.postponed {
			t.postponed, postponed = false, append(postponed, m)
		} else {
			t.group = q.ended
			q.waking++
			t.woken.Done()
		}
	}
	q.waiting = slices.Insert(q.waiting, 0, postponed...)
	clear(q.group)
	if q.waking == 0 {
		q.handOver()
	} else {
		now := time.Now()
		q.wakeBy = now.Add(now.Sub(began))
	}
}

// woke is called by a member of that group when it runs again.
func (q *Queue[T]) woke(group uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if group != q.ended || q.waking == 0 {
		return
	}
	q.waking--
	if q.waking == 0 || time.Until(q.wakeBy) < 0 {
		q.waking = 0
		q.handOver()
	}
}

// handOver needs mu.
func (q *Queue[T]) handOver() {
	q.led = len(q.waiting) > 0
	if q.led {
		next := q.waiting[0].ticket()
		next.leads = true
		next.woken.Done()
	}
}
