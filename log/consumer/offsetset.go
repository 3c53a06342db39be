package consumer

import (
	"math/bits"

	"github.com/google/btree"
)

// offsetSet is an ordered set of offsets, which takes the less memory the closer they
// lie. The zero offsetSet is empty.
type offsetSet struct {
	words *btree.BTreeG[offsetWord] // none is zero, and all lie below last
	last  offsetWord                // offsets mostly come in order, and then go here
}

// offsetWord has a bit for each of the 64 offsets from base on.
type offsetWord struct {
	base int64
	bits uint64
}

func wordOf(offset int64) offsetWord { return offsetWord{offset &^ 63, 1 << (offset & 63)} }

func (s *offsetSet) add(offset int64) {
	if s.words == nil {
		const degree = 32
		s.words = btree.NewG(degree, func(a, b offsetWord) bool { return a.base < b.base })
	}
	switch w := wordOf(offset); {
	case w.base == s.last.base:
		s.last.bits |= w.bits
	case w.base > s.last.base:
		if s.last.bits != 0 {
			s.words.ReplaceOrInsert(s.last)
		}
		s.last = w
	default:
		old, _ := s.words.Get(w)
		s.words.ReplaceOrInsert(offsetWord{w.base, old.bits | w.bits})
	}
}

// remove removes an offset that is in the set.
func (s *offsetSet) remove(offset int64) {
	w := wordOf(offset)
	if w.base == s.last.base {
		s.last.bits &^= w.bits
		return
	}
	if old, _ := s.words.Get(w); old.bits == w.bits {
		s.words.Delete(w)
	} else {
		s.words.ReplaceOrInsert(offsetWord{w.base, old.bits &^ w.bits})
	}
}

// ascend calls visit with the offsets from first up to next, in order, while it returns true.
func (s *offsetSet) ascend(first, next int64, visit func(offset int64) bool) {
	if s.words == nil {
		return
	}
	more := true
	visitWord := func(w offsetWord) bool {
		for ; more && w.bits != 0; w.bits &= w.bits - 1 {
			offset := w.base + int64(bits.TrailingZeros64(w.bits))
			more = offset < next && (offset < first || visit(offset))
		}
		return more
	}
	s.words.AscendGreaterOrEqual(wordOf(first), visitWord)
	visitWord(s.last)
}

// lowest returns the lowest offset, or limit if none is below that.
func (s *offsetSet) lowest(limit int64) int64 {
	s.ascend(0, limit, func(offset int64) bool {
		limit = offset
		return false
	})
	return limit
}
