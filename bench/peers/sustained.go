package main

import (
	"sync"
	"time"
)

func sustainedWork(t trial) figures {
	o := options{batch: 1, size: 100}
	j, v, n := must(t.open(t.dir, o)), values(o), t.count(4<<30/100)
	defer func() { check(j.close()) }()
	// Furrow syncs by itself, in the background; the bare side does likewise.
	if t.name == bare.name {
		// Half is still 2 GiB: far past a burst, with as many syncs as Furrow sees.
		n /= 2
		var syncer sync.WaitGroup
		stop, tick := make(chan struct{}), time.Tick(time.Second)
		syncer.Go(func() {
			for {
				select {
				case <-stop:
					return
				case <-tick:
					check(j.sync())
				}
			}
		})
		defer func() { close(stop); syncer.Wait() }()
	}
	// A prime stride keeps the samples out of step with page boundaries.
	const stride = 61
	add, took := appender(j, v), make([]float64, 0, n/stride+1)
	t.warm(min(n*170, 100<<20))
	f := timed(n, func() {
		for i := range n {
			if i%stride != 0 {
				check(add())
				continue
			}
			began := time.Now()
			check(add())
			took = append(took, float64(time.Since(began)))
		}
	})
	f["ns p99.9"] = quantile(took, 0.999)
	readBack(j, v[0], n)
	return f
}
