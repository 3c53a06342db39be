package consumer

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
)

// skewed returns keys of which a few are hot, though none is above half a share.
func skewed(rng *rand.Rand, workers int) (samples []sample) {
	for i := range 200 * workers {
		load := time.Duration(1 + rng.IntN(10))
		if i < workers {
			load = time.Duration(200 + rng.IntN(400))
		}
		samples = append(samples, sample{rng.Uint64(), load})
	}
	return samples
}

func busiestOverMean(s keySlices, workers int, samples []sample) float64 {
	loads, total := make([]time.Duration, workers), time.Duration(0)
	for _, x := range samples {
		loads[s.owner(x.hash)] += x.load
		total += x.load
	}
	return float64(slices.Max(loads)) * float64(workers) / float64(total)
}

func TestSlicesFollowAMovingHotSetAndStayFew(t *testing.T) {
	rng := seeded.Rand(t)
	for _, workers := range []int{2, 7, 32} {
		s := evenSlices(workers)
		for range 50 {
			samples, before := skewed(rng, workers), slices.Clone(s)
			next := s.rebalance(workers, slices.Clone(samples), nil)
			if !slices.Equal(s, before) {
				t.Fatal("the old slices have changed")
			}
			s = next
			if s[0].first != 0 || len(s) > maxSlicesPerWorker*workers {
				t.Fatalf("%d slices from %d on", len(s), s[0].first)
			}
			for i := range s[1:] {
				if s[i].first >= s[i+1].first || s[i].worker == s[i+1].worker {
					t.Fatalf("%+v is followed by %+v", s[i], s[i+1])
				}
			}
			if ratio := busiestOverMean(s, workers, samples); ratio > 1.2 {
				t.Fatalf("the busiest of %d workers has %.2f times the mean", workers, ratio)
			}
		}
	}
}

func TestSlicesMoveLittleAndThenRest(t *testing.T) {
	const workers = 16
	samples := skewed(seeded.Rand(t), workers)
	moved := func(from, to keySlices) (n int) {
		for _, x := range samples {
			if from.owner(x.hash) != to.owner(x.hash) {
				n++
			}
		}
		return n
	}
	even := evenSlices(workers)
	first := even.rebalance(workers, slices.Clone(samples), nil)
	second := first.rebalance(workers, slices.Clone(samples), nil)
	if a, b := moved(even, first), moved(first, second); a == 0 || a > len(samples)/2 || b != 0 {
		t.Fatalf("of %d keys %d moved, and then %d", len(samples), a, b)
	}
}

func TestKeyAboveAShareGetsAWorkerToItself(t *testing.T) {
	const workers, hot = 4, 1 << 60
	samples := append(skewed(seeded.Rand(t), workers), sample{hot, 1e4})
	for name, stalled := range map[string]map[int]uint64{"hot": nil, "stalled": {0: hot}} {
		s := evenSlices(workers).rebalance(workers, slices.Clone(samples), stalled)
		for _, x := range samples {
			if x.hash != hot && s.owner(x.hash) == s.owner(hot) || stalled != nil && s.owner(hot) != 0 {
				t.Fatalf("%s: worker %d has the key, and %d has %+v", name, s.owner(hot), s.owner(x.hash), x)
			}
		}
	}
}

func TestColdestSlicesAreMerged(t *testing.T) {
	s := keySlices{{0, 0, 5}, {10, 1, 0}, {20, 2, 9}, {30, 3, 1}, {40, 0, 1}, {50, 1, 7}}
	if got, want := s.merge(4), (keySlices{{0, 0, 5}, {20, 2, 10}, {40, 0, 1}, {50, 1, 7}}); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
