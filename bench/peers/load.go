package main

import (
	"sync"
	"sync/atomic"
	"time"
)

// loadLimit ends a turn early, since the sides of a work may be a hundredfold apart.
const loadLimit = 4 * time.Second

// loadWork has writers share a number of appends, and gives the time of each and
// what the device was made to write. An Update counts as one append.
func loadWork(o options, writers, appends int) func(trial) figures {
	return func(t trial) figures {
		o, each := o, t.count(appends/writers)
		o.totalBytes = each * writers * o.batch * o.size
		j, v := must(t.open(t.dir, o)), values(o)
		defer func() { check(j.close()) }()
		add := appender(j, v)
		t.warm(min(2*o.totalBytes, 100<<20))
		before, metered := sectorBytes(t.dir)
		began := time.Now()
		n := o.batch * repeat(writers, each, t.lasting(loadLimit), add)
		f := figures{"ns/record": float64(time.Since(began)) / float64(n)}
		settle(j)
		n *= copies(j)
		if after, _ := sectorBytes(t.dir); metered {
			f[amplification] = float64(after-before) / float64(n*o.size)
		}
		readBack(j, v[0], n)
		return f
	}
}

// repeat has each writer call add so many times or until the limit, but at least
// once. It returns the number of calls.
func repeat(writers, each int, limit time.Duration, add func() error) int {
	var late atomic.Bool
	defer time.AfterFunc(limit, func() { late.Store(true) }).Stop()
	var calls atomic.Int64
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			n := 0
			for ; n < each && (n == 0 || !late.Load()); n++ {
				check(add())
			}
			calls.Add(int64(n))
		})
	}
	all.Wait()
	return int(calls.Load())
}
