package main

import (
	"runtime/debug"
	"time"

	"github.com/furrow/furrow/log"
)

const (
	idleCPU    = "% of a core"
	idleWrites = "bytes written"
	idleHeap   = "MiB heap"
)

func idleWork(t trial) figures {
	v, before := values(options{batch: 1, size: 100}), liveHeap()
	s, ps := openStore(t.dir, log.Options{}, log.Config{Sync: log.SyncPeriodic, Partitions: min(10_000, t.count(1000))})
	defer func() { check(s.Close()) }()
	for _, p := range ps {
		must(p.Append(records(v)...))
	}
	time.Sleep(t.lasting(15 * time.Second)) // the recovery points are saved at 125 a second
	heap := liveHeap() - before
	// Otherwise the runtime would return earlier works' memory on Furrow's time.
	debug.FreeOSMemory()
	written, cpu, began := deviceBytes(), cpuTime(), time.Now()
	time.Sleep(t.lasting(2 * time.Second))
	busy := float64(cpuTime()-cpu) / float64(time.Since(began))
	written = deviceBytes() - written
	for _, p := range ps {
		readBack(&furrowLog{s, p, true}, v[0], 1)
	}
	return figures{idleCPU: 100 * busy, idleWrites: float64(written), idleHeap: heap / (1 << 20)}
}
