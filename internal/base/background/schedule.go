package background

import (
	"container/heap"
	"time"
)

// schedule is a heap of subjects by when they are due. The zero value is empty. It is not
// safe for concurrent use.
type schedule[T comparable] struct {
	entries []entry[T]
	index   map[T]int // into entries
}

type entry[T comparable] struct {
	subject T
	at      time.Time
}

// advance makes a subject due by then, and reports false if it was already.
func (s *schedule[T]) advance(subject T, at time.Time) bool {
	i, known := s.index[subject]
	switch {
	case !known:
		heap.Push(s, entry[T]{subject, at})
	case s.entries[i].at.After(at):
		s.entries[i].at = at
		heap.Fix(s, i)
	default:
		return false
	}
	return true
}

// remove reports whether the subject was there.
func (s *schedule[T]) remove(subject T) bool {
	i, known := s.index[subject]
	if known {
		heap.Remove(s, i)
	}
	return known
}

// first needs a schedule that is not empty.
func (s *schedule[T]) first() (subject T, at time.Time) { return s.entries[0].subject, s.entries[0].at }

// The rest implements heap.Interface.

func (s *schedule[T]) Len() int { return len(s.entries) }

func (s *schedule[T]) Less(i, j int) bool { return s.entries[i].at.Before(s.entries[j].at) }

func (s *schedule[T]) Swap(i, j int) {
	s.entries[i], s.entries[j] = s.entries[j], s.entries[i]
	s.index[s.entries[i].subject], s.index[s.entries[j].subject] = i, j
}

func (s *schedule[T]) Push(added any) {
	if s.index == nil {
		s.index = map[T]int{}
	}
	e := added.(entry[T])
	s.index[e.subject] = len(s.entries)
	s.entries = append(s.entries, e)
}

func (s *schedule[T]) Pop() any {
	last := len(s.entries) - 1
	delete(s.index, s.entries[last].subject)
	s.entries[last] = entry[T]{} // so that the subject can be collected
	s.entries = s.entries[:last]
	return nil
}
