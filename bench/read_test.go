package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/furrow/furrow/log"
)

const stored = 1_000_000

func filled(b *testing.B, perAppend int) *log.Partition {
	p, discard := newPartition(b, log.Config{Sync: log.SyncManual})
	b.Cleanup(discard)
	recs := records(perAppend, 100)
	for range stored / perAppend {
		_, err := p.Append(recs...)
		check(b, err)
	}
	check(b, p.Sync())
	return p
}

// BenchmarkScan counts one record as an operation.
func BenchmarkScan(b *testing.B) {
	for _, perAppend := range []int{1, 100} {
		p := filled(b, perAppend)
		b.Run(fmt.Sprintf("batch=%d/Records", perAppend), func(b *testing.B) {
			b.ReportAllocs()
			for read := 0; read < b.N; {
				for _, err := range p.Records(log.Oldest) {
					read++
					if err != nil || read == b.N {
						check(b, err)
						break
					}
				}
			}
		})
		for _, reuse := range []bool{true, false} {
			b.Run(fmt.Sprintf("batch=%d/reuse=%t", perAppend, reuse), func(b *testing.B) {
				r := p.NewReader(log.Oldest, log.ReadOptions{Reuse: reuse})
				b.ReportAllocs()
				for read := 0; read < b.N; {
					recs, err := r.Poll()
					check(b, err)
					read += len(recs)
					if len(recs) == 0 {
						r.SetOffset(log.Oldest)
					}
				}
			})
		}
	}
}

func BenchmarkGet(b *testing.B) {
	for _, perAppend := range []int{1, 100} {
		p := filled(b, perAppend)
		b.Run(fmt.Sprintf("batch=%d", perAppend), func(b *testing.B) {
			rng := rand.New(rand.NewPCG(1, 2))
			b.ReportAllocs()
			for b.Loop() {
				_, err := p.Get(rng.Int64N(stored))
				check(b, err)
			}
		})
	}
}
