package main

import (
	"sync"
)

func appendWork(o options, writers, appends int) func(trial) figures {
	return func(t trial) figures {
		j, v, each := must(t.open(t.dir, o)), values(o), t.count(appends/writers)
		defer func() { check(j.close()) }()
		n, add := each*writers*o.batch, appender(j, v)
		t.warm(n * (o.size + 70))
		f := timed(n, func() {
			var all sync.WaitGroup
			for range writers {
				all.Go(func() {
					for range each {
						check(add())
					}
				})
			}
			all.Wait()
		})
		settle(j)
		readBack(j, v[0], n)
		return f
	}
}
