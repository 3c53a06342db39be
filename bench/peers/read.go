package main

import (
	"math/rand/v2"
	"runtime"
)

func (t trial) filled(batch int, owned bool) (j journal, value []byte, n int) {
	// The others store the same bytes however they arrive, so they fill quickly.
	if t.name != furrow.name && t.name != raftWAL.name {
		batch = 100
	}
	o := options{owned: owned, batch: batch, size: 100}
	j, v, appends := must(t.open(t.dir, o)), values(o), t.count(600_000/batch)
	for range appends {
		check(j.append(v))
	}
	check(j.sync())
	return j, v[0], appends * batch
}

func scanWork(batch int, reuse bool) func(trial) figures {
	return func(t trial) figures {
		j, v, n := t.filled(batch, !reuse)
		defer func() { check(j.close()) }()
		readBack(j, v, n)
		w, cached := j.(*tidwallLog)
		if cached {
			check(w.close())
		}
		runtime.GC()
		return timed(n, func() {
			// Reopening empties the heap cache that would spare tidwall/wal any
			// reading. It is timed because it reads the last segment.
			if cached {
				w.l = must(openTidwall(t.dir, options{})).(*tidwallLog).l
			}
			check(j.scan(func([]byte) {}))
		})
	}
}

func getWork(batch int) func(trial) figures {
	return func(t trial) figures {
		j, v, n := t.filled(batch, true)
		defer func() { check(j.close()) }()
		g, gets := j.(getter), t.count(50_000)
		return timed(gets, func() {
			for range gets {
				expect(must(g.get(rand.IntN(n))), v)
			}
		})
	}
}
