package consumer

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

// keySlices gives each key hash to a worker, after Google's Slicer: the hashes
// are divided into ranges, which are split when hot, merged when cold and moved by
// their load. It is sorted, begins at 0, and is never changed.
type keySlices []keySlice

// keySlice reaches up to the next one.
type keySlice struct {
	first  uint64
	worker int
	load   time.Duration // as of the last rebalance
}

// sample is load that a key has caused.
type sample struct {
	hash uint64
	load time.Duration
}

const (
	// A slice is hot, and is split if it has several keys, above this part of a
	// worker's share.
	grainsPerShare = 32

	// Keys move when a worker is this far above the mean, and until none is further
	// than the second. The distance between them keeps noise from moving keys.
	maxImbalance, targetImbalance = 1.10, 1.03

	maxSlicesPerWorker = 64
)

func evenSlices(workers int) keySlices {
	s := make(keySlices, workers)
	for w := range s {
		s[w] = keySlice{first: math.MaxUint64 / uint64(workers) * uint64(w), worker: w}
	}
	return s
}

func (s keySlices) owner(hash uint64) int {
	return s[sort.Search(len(s), func(i int) bool { return s[i].first > hash })-1].worker
}

// rebalance returns slices under which the samples' load is about even, moving
// little of it. A stalled worker keeps the key given for it, and loses all others
// that have load. The samples are reordered.
func (s keySlices) rebalance(workers int, samples []sample, stalled map[int]uint64) keySlices {
	samples = slices.DeleteFunc(samples, func(x sample) bool {
		hash, ok := stalled[s.owner(x.hash)]
		return ok && hash == x.hash
	})
	var total time.Duration
	for _, x := range samples {
		total += x.load
	}
	if total == 0 || len(stalled) == workers {
		return s
	}
	for _, hash := range stalled {
		samples = append(samples, sample{hash: hash})
	}
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.hash, b.hash) })
	share := float64(total) / float64(workers-len(stalled))
	next := s.split(samples, time.Duration(share/grainsPerShare), stalled)
	next.move(workers, share, stalled)
	return next.merge(maxSlicesPerWorker * workers)
}

// split returns the slices with their loads, divided so that each has at most grain
// or a single key, and so that the key that stalls a worker is apart from others.
func (s keySlices) split(samples []sample, grain time.Duration, stalled map[int]uint64) keySlices {
	out := make(keySlices, 0, 2*len(s))
	for i, old := range s {
		out = append(out, keySlice{first: old.first, worker: old.worker})
		stall, isStalled := stalled[old.worker]
		var keys int
		var previous uint64
		for len(samples) > 0 && (i == len(s)-1 || samples[0].hash < s[i+1].first) {
			key := sample{hash: samples[0].hash}
			for ; len(samples) > 0 && samples[0].hash == key.hash; samples = samples[1:] {
				key.load += samples[0].load
			}
			apart := isStalled && (stall == key.hash || stall == previous)
			if keys > 0 && (apart || out[len(out)-1].load+key.load > grain) {
				out = append(out, keySlice{first: key.hash - (key.hash-previous)/2, worker: old.worker})
			}
			out[len(out)-1].load += key.load
			keys, previous = keys+1, key.hash
		}
	}
	return out
}

// move takes slices from the busiest workers to the least busy.
func (s keySlices) move(workers int, share float64, stalled map[int]uint64) {
	loads := make([]time.Duration, workers)
	owned := make([][]*keySlice, workers) // those with load
	var givers, takers []int
	for i := range s {
		if x := &s[i]; x.load > 0 {
			loads[x.worker] += x.load
			owned[x.worker] = append(owned[x.worker], x)
		}
	}
	for w := range workers {
		if _, ok := stalled[w]; !ok {
			givers, takers = append(givers, w), append(takers, w)
		}
	}
	byLoad := func(a, b int) int { return cmp.Compare(loads[a], loads[b]) }
	give := func(x *keySlice, to int) {
		loads[x.worker] -= x.load
		loads[to] += x.load
		x.worker, owned[to] = to, append(owned[to], x)
	}
	for w := range workers {
		if _, ok := stalled[w]; ok {
			for _, x := range owned[w] {
				give(x, slices.MinFunc(takers, byLoad))
			}
		}
	}
	if float64(loads[slices.MaxFunc(givers, byLoad)]) <= maxImbalance*share {
		return
	}
	// Each move lowers the sum of the squares of the loads, so this ends.
	for len(givers) > 0 {
		from, to := slices.MaxFunc(givers, byLoad), slices.MinFunc(takers, byLoad)
		if float64(loads[from]) <= targetImbalance*share {
			return
		}
		best, peak := -1, loads[from]
		for i, x := range owned[from] {
			if after := max(loads[from]-x.load, loads[to]+x.load); after < peak {
				best, peak = i, after
			}
		}
		if best < 0 { // its keys are too large for any other worker
			givers = slices.DeleteFunc(givers, func(w int) bool { return w == from })
			continue
		}
		give(owned[from][best], to)
		owned[from] = slices.Delete(owned[from], best, best+1)
	}
}

// merge joins the neighbours that have one worker. While there are still too
// many slices, the coldest go to their neighbours' workers.
func (s keySlices) merge(maxSlices int) keySlices {
	join := func(joins func(left, right keySlice) bool) {
		out := s[:1]
		for _, x := range s[1:] {
			if left := &out[len(out)-1]; joins(*left, x) {
				left.load += x.load
			} else {
				out = append(out, x)
			}
		}
		s = out
	}
	sameWorker := func(left, right keySlice) bool { return left.worker == right.worker }
	join(sameWorker)
	if len(s) <= maxSlices {
		return s
	}
	excess := len(s) - maxSlices
	coldest := slices.SortedFunc(slices.Values(s[1:]), func(a, b keySlice) int { return cmp.Compare(a.load, b.load) })
	cold := coldest[excess-1].load
	atCold := excess - slices.IndexFunc(coldest, func(x keySlice) bool { return x.load == cold })
	join(func(_, right keySlice) bool {
		if right.load == cold {
			atCold--
			return atCold >= 0
		}
		return right.load < cold
	})
	join(sameWorker)
	return s
}
