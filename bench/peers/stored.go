package main

import (
	"math/rand/v2"
	"time"

	"github.com/furrow/furrow/log"
)

const (
	openTime  = "ms to open"
	openHeap  = "KiB heap when open"
	readsHeap = "MiB heap after reads"
)

var (
	stored1  = variant("Furrow, 1 GiB")
	stored10 = variant("Furrow, 10 GiB")
)

func storedWork(t trial) figures {
	size := int64(1 << 30)
	if t.name == stored10.name {
		size *= 10
	}
	value, n := t.stock(size)
	// Reading the last record counts whatever Open may have put off.
	open := func() (*log.Store, *log.Partition) {
		s := must(log.Open(t.dir, log.Options{}))
		p := s.Topics()[0].Partitions()[0]
		expect(must(p.Get(int64(n-1))).Value, value)
		return s, p
	}
	// Both figures are small enough for one sample to be mostly noise.
	var took, held []float64
	for range 9 {
		before := liveHeap()
		began := time.Now()
		s, _ := open()
		took = append(took, time.Since(began).Seconds()*1e3)
		held = append(held, liveHeap()-before)
		check(s.Close())
	}
	before := liveHeap()
	s, p := open()
	defer func() { check(s.Close()) }()
	for range t.count(10_000) {
		expect(must(p.Get(rand.Int64N(int64(n)))).Value, value)
	}
	read := liveHeap() - before
	return figures{openTime: quantile(took, 0.5), openHeap: quantile(held, 0.5) / (1 << 10), readsHeap: read / (1 << 20)}
}
