package main

import (
	"sync"

	"github.com/furrow/furrow/log"
)

// writersWork runs eight writers, but for the variant that is the baseline.
func writersWork(partitions int) func(trial) figures {
	return func(t trial) figures {
		s, ps := openStore(t.dir, log.Options{}, log.Config{Sync: log.SyncPeriodic, Partitions: partitions})
		defer func() { check(s.Close()) }()
		v := values(options{batch: 1, size: 100})
		writers, n, recs := 8, 8*t.count(75_000), records(v)
		if t.name != furrow.name {
			writers = 1
		}
		t.warm(n * 170)
		f := timed(n, func() {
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
		used := ps[:min(writers, partitions)]
		for _, p := range used {
			readBack(&furrowLog{s, p, true}, v[0], n/len(used))
		}
		return f
	}
}
