// Package groupcommit lets concurrent callers share a write and a sync. There is no
// timer and no goroutine: those that arrive during one commit make up the next, and
// the first of them carries it out.
package groupcommit

import (
	"runtime"
	"slices"
	"sync"
)

// Ticket is a place in a [Queue]. Embed one in whatever is to be committed.
type Ticket struct {
	// woken is not a channel, because one made inside a testing/synctest bubble could
	// not be used again outside it.
	woken     sync.WaitGroup
	leads     bool // when woken: lead the next group; otherwise the work is done
	postponed bool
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

	mu      sync.Mutex // guards the two below
	waiting []T
	led     bool

	// These belong to the leader.
	group   []T
	crowded bool // the last group had more than one member
}

// New returns a queue that calls commit with one group at a time, of at most maxGroup
// members in the order of their arrival.
func New[T Member](maxGroup int, commit func(group []T)) *Queue[T] {
	return &Queue[T]{commit: commit, maxGroup: maxGroup}
}

// Do returns once m has been part of a commit.
func (q *Queue[T]) Do(m T) {
	t := m.ticket()
	if !q.join(m) {
		t.woken.Wait()
		if !t.leads {
			return
		}
	}
	if q.crowded {
		runtime.Gosched() // lets the last group's members come back in time for this one
	}
	group := q.takeGroup()
	q.commit(group)

	postponed := group[:0]
	for _, other := range group[1:] {
		if other.ticket().postponed {
			postponed = append(postponed, other)
		} else {
			other.ticket().woken.Done()
		}
	}
	q.handOver(postponed)
}

// join reports whether m leads at once.
func (q *Queue[T]) join(m T) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := m.ticket()
	t.leads, t.postponed = false, false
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

func (q *Queue[T]) handOver(postponed []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range postponed {
		m.ticket().postponed = false
	}
	q.waiting = slices.Insert(q.waiting, 0, postponed...)
	clear(q.group)
	q.led = len(q.waiting) > 0
	if q.led {
		next := q.waiting[0].ticket()
		next.leads = true
		next.woken.Done()
	}
}
