package main

import (
	"bytes"
	"math/rand/v2"
)

func (t trial) filled(batch int) (j journal, value []byte, n int) {
	o := options{batch: batch, size: 100}
	j, v, appends := must(t.open(t.dir, o)), values(o), t.count(600_000/batch)
	for range appends {
		check(j.append(v))
	}
	check(j.sync())
	settle(j)
	return j, v[0], appends * batch
}

func scanWork(batch int, reuse bool) func(trial) figures {
	return func(t trial) figures {
		j, v, n := t.filled(batch)
		defer func() { check(j.close()) }()
		if f, ok := j.(*furrowLog); ok {
			f.reuse = reuse
		}
		readBack(j, v, n)
		// Reopening empties the heap cache that would spare tidwall/wal any reading.
		if w, ok := j.(*tidwallLog); ok {
			check(w.close())
			w.l = must(openTidwall(t.dir, options{})).(*tidwallLog).l
		}
		return timed(n, func() { check(j.scan(func([]byte) {})) })
	}
}

func getWork(batch int) func(trial) figures {
	return func(t trial) figures {
		j, v, n := t.filled(batch)
		defer func() { check(j.close()) }()
		g, gets := j.(getter), t.count(50_000)
		return timed(gets, func() {
			for range gets {
				if !bytes.Equal(must(g.get(rand.IntN(n))), v) {
					panic("got a wrong value")
				}
			}
		})
	}
}
