package main

import (
	"sync"

	"github.com/furrow/furrow/log"
)

func variant(name string) system { s := furrow; s.name = name; return s }

// writersWork runs eight writers, but for the variant that is the baseline.
func writersWork(partitions int) func(trial) figures {
	return func(t trial) figures {
		s, ps := openStore(t.dir, log.Options{}, log.Config{Sync: log.SyncPeriodic, Partitions: partitions})
		defer func() { check(s.Close()) }()
		writers, n, recs := 8, 8*t.count(75_000), records(values(options{batch: 1, size: 100}))
		if t.name != furrow.name {
			writers = 1
		}
		t.warm(n * 170)
		return timed(n, func() {
			var all sync.WaitGroup
			for w := range writers {
				all.Go(func() {
					for range n / writers {
						must(ps[w%partitions].Append(recs...))
					}
				})
			}
			all.Wait()
		})
	}
}
