// Package seeded gives tests random numbers that can be replayed.
package seeded

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// Seed returns the seed in FURROW_SEED, or a new one, and has it printed if the
// test fails.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed := rand.Uint64()
	if text := os.Getenv("FURROW_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("FURROW_SEED: %v", err)
		}
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("replay with FURROW_SEED=%d", seed)
		}
	})
	return seed
}

// Rand returns a generator on [Seed].
func Rand(t testing.TB) *rand.Rand {
	t.Helper()
	return rand.New(rand.NewPCG(Seed(t), 0))
}

// Bytes returns n bytes that compress about as well as text does.
func Bytes(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := 0; i < n; {
		if i > 8 && rng.IntN(2) == 0 {
			i += copy(b[i:], b[rng.IntN(i-8):][:8])
			continue
		}
		b[i] = byte(rng.Uint32())
		i++
	}
	return b
}
