package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
)

// figures maps a unit to a measurement. Lower is better for every target.
type figures map[string]float64

// A trial is one system's turn in one round, in a directory of its own.
type trial struct {
	system
	dir   string
	scale float64
	pace  float64
}

func (t trial) count(n int) int { return max(2, int(float64(n)*t.scale)/t.slowness) }

// lasting ignores the scale, since a partition takes as long to go idle however
// little it holds.
func (t trial) lasting(d time.Duration) time.Duration { return time.Duration(float64(d) * t.pace) }

// warm passes memory through the page cache: a virtual machine may have handed
// free pages back to its host, and their first touch would dominate a burst.
func (t trial) warm(size int) {
	runtime.GC()
	f, zeros := must(os.CreateTemp(t.dir, "warm")), make([]byte, 1<<20)
	for n := 0; n < size*3/2; n += len(zeros) {
		must(f.Write(zeros))
	}
	check(errors.Join(f.Close(), os.Remove(f.Name())))
}

func values(o options) [][]byte {
	v := make([]byte, o.size)
	for i := range v {
		v[i] = byte('a' + i%26)
	}
	return slices.Repeat([][]byte{v}, o.batch)
}

// timed returns the cost of do for each of its n records.
func timed(n int, do func()) figures {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	do()
	took := time.Since(began)
	runtime.ReadMemStats(&after)
	return figures{"ns/record": float64(took) / float64(n), "allocs/record": float64(after.Mallocs-before.Mallocs) / float64(n)}
}

// throughput adds the speed to what timed found for n records of size bytes in all.
func throughput(f figures, size int64, n int) figures {
	f["MB/s"] = 1e3 * float64(size) / (f["ns/record"] * float64(n))
	return f
}

// liveHeap collects twice, since a sync.Pool outlasts one collection.
func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func quantile(v []float64, q float64) float64 { slices.Sort(v); return v[int(q*float64(len(v)))] }

// settle makes everything readable: Pebble's log is whole only once closed.
func settle(j journal) {
	if p, ok := j.(*pebbleLog); ok {
		check(p.close())
	}
}

func expect(got, want []byte) {
	if !bytes.Equal(got, want) {
		panic("got a wrong value")
	}
}

func readBack(j journal, want []byte, n int) {
	check(j.scan(func(v []byte) { expect(v, want); n-- }))
	if n != 0 {
		panic(fmt.Sprintf("read back %d records too few", n))
	}
}
