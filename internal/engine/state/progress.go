package state

import (
	"cmp"
	"slices"

	"github.com/furrow/furrow/internal/engine/txn"
)

// Progress is how far a group has got in a partition; log.Progress documents it.
// Its methods never change one that others may hold.
type Progress struct {
	Offset   int64
	Finished []Range
	Retries  []Retry
}

// Range is the offsets from First up to, and without, Next.
type Range struct{ First, Next int64 }

// Retry is a record that waits for another attempt, until Due in Unix milliseconds.
type Retry struct{ Offset, Attempts, Due int64 }

// Has reports whether an offset is finished.
func (p Progress) Has(offset int64) bool {
	i, _ := slices.BinarySearchFunc(p.Finished, offset, func(r Range, offset int64) int { return cmp.Compare(r.Next-1, offset) })
	return offset < p.Offset || i < len(p.Finished) && p.Finished[i].First <= offset
}

// Unfinished returns how many of the offsets from first up to next are not finished.
func (p Progress) Unfinished(first, next int64) int64 {
	n := max(next-max(first, p.Offset), 0)
	for _, r := range p.Finished {
		n -= max(min(r.Next, next)-max(r.First, first), 0)
	}
	return n
}

// reach returns the offset after the last that p says anything about.
func (p Progress) reach() int64 {
	reach := p.Offset
	for _, r := range p.Finished {
		reach = max(reach, r.Next)
	}
	for _, r := range p.Retries {
		reach = max(reach, min(r.Offset, txn.MaxOffset-1)+1)
	}
	return reach
}

// Merge returns all that p or any of the others has finished, in order, with the
// last word on each retry that is still to come.
func (p Progress) Merge(others ...Progress) Progress {
	ranges, retries := slices.Clone(p.Finished), slices.Clone(p.Retries)
	merged := Progress{Offset: p.Offset}
	for _, o := range others {
		merged.Offset, ranges, retries = max(merged.Offset, o.Offset), append(ranges, o.Finished...), append(retries, o.Retries...)
	}
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	for _, r := range ranges {
		switch n := len(merged.Finished); {
		case r.First >= r.Next:
		case r.First <= merged.Offset:
			merged.Offset = max(merged.Offset, r.Next)
		case n > 0 && r.First <= merged.Finished[n-1].Next:
			merged.Finished[n-1].Next = max(merged.Finished[n-1].Next, r.Next)
		default:
			merged.Finished = append(merged.Finished, r)
		}
	}
	slices.SortStableFunc(retries, func(a, b Retry) int { return cmp.Compare(a.Offset, b.Offset) })
	for i, r := range retries {
		if !merged.Has(r.Offset) && (i+1 == len(retries) || retries[i+1].Offset != r.Offset) {
			merged.Retries = append(merged.Retries, r)
		}
	}
	return merged
}

// Below returns p without what it says about the offsets from end on.
func (p Progress) Below(end int64) Progress {
	clamped := Progress{Offset: min(p.Offset, end)}
	for _, r := range p.Finished {
		if r.First < end {
			clamped.Finished = append(clamped.Finished, Range{r.First, min(r.Next, end)})
		}
	}
	for _, r := range p.Retries {
		if r.Offset < end {
			clamped.Retries = append(clamped.Retries, r)
		}
	}
	return clamped
}
