package fuzz

import (
	"math/rand/v2"
	"testing"

	"github.com/furrow/furrow/internal/testing/crashtest"
)

// script is a source of choices that the fuzzer steers, a byte for each. When
// the bytes run out, a generator takes over.
type script struct {
	bytes []byte
	rest  rand.Source
}

func (s *script) Uint64() uint64 {
	if len(s.bytes) == 0 {
		return s.rest.Uint64()
	}
	// A bounded draw looks at the high bits, or for a power of two at the low.
	choice := uint64(s.bytes[0]) * 0x0101010101010101
	s.bytes = s.bytes[1:]
	return choice ^ 1<<20
}

// FuzzOperations runs calls, failures and crashes against the model of what a
// store promises.
func FuzzOperations(f *testing.F) {
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 0))
		choices := make([]byte, 300)
		for i := range choices {
			choices[i] = byte(rng.Uint32())
		}
		f.Add(choices, seed)
	}
	f.Fuzz(func(t *testing.T, choices []byte, seed uint64) {
		plan := crashtest.Plan{Choices: &script{choices, rand.NewPCG(seed, 0)}, Seed: seed, Steps: 25, Sparse: 6}
		if err := crashtest.Run(t, plan).Err; err != nil {
			t.Fatal(err)
		}
	})
}
