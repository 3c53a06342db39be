package main

import (
	"time"

	"github.com/furrow/furrow/log"
)

const amplification = "device bytes per byte"

var unmapped = variant("Furrow, NoMappedWrites")

// trickleWork appends 100 KB a second, at which a mapping's large dirty pages
// would cost the most.
func trickleWork(t trial) figures {
	const size, every = 100, time.Millisecond
	s, ps := openStore(t.dir, log.Options{NoMappedWrites: t.name == unmapped.name}, log.Config{Sync: log.SyncPeriodic})
	f, v := &furrowLog{s, ps[0], true}, values(options{batch: 1, size: size})
	defer func() { check(f.close()) }()
	add, n := appender(f, v), int(t.lasting(4*time.Second)/every)
	before, began := deviceBytes(), time.Now()
	for i := range n {
		// Deadlines keep the rate when a sleep runs late.
		time.Sleep(time.Until(began.Add(time.Duration(i) * every)))
		check(add())
	}
	check(f.sync())
	written := deviceBytes() - before
	readBack(f, v[0], n)
	return figures{amplification: float64(written) / float64(n*size)}
}
