package main

import (
	"io"
	"os"
	"sync/atomic"

	"github.com/furrow/furrow/cache"
	"github.com/furrow/furrow/log"
)

const coldBytes = 256 << 20

var (
	dropBehind = variant("Furrow, DropBehind")
	noScan     = variant("Furrow, no scan")
)

// evict returns the share that stayed cached, which shows a run that was not
// cold. A disk's or a hypervisor's own cache is beyond its reach.
func (t trial) evict() (percentCached float64) {
	t.eachSegment(func(f *os.File) { check(cache.Drop(f, 0, must(f.Stat()).Size())) })
	return t.percentCached()
}

func (t trial) percentCached() float64 {
	var cached, total int64
	t.eachSegment(func(f *os.File) {
		resident, size, err := cache.Resident(f)
		check(err)
		cached, total = cached+resident, total+size
	})
	return 100 * float64(cached) / float64(total)
}

// scanOld stops after n records, since a writer may be adding more.
func (t trial) scanOld(p *log.Partition, n int) {
	r := p.NewReader(log.Oldest, log.ReadOptions{Reuse: true, DropBehind: t.name == dropBehind.name})
	for r.Offset() < int64(n) {
		if len(must(r.Poll())) == 0 {
			panic("the scan ended early")
		}
	}
}

// coldScanWork's bare side reads Furrow's files as cat does.
func coldScanWork(t trial) figures {
	_, n := t.stock(coldBytes)
	size, f, buf := t.storedBytes(), t.reopen(), make([]byte, chunk)
	defer func() { check(f.close()) }()
	before := t.evict()
	got := timed(n, func() {
		if t.name == bare.name {
			t.eachSegment(func(file *os.File) { pump(io.Discard, file, buf) })
		} else {
			t.scanOld(f.p, n)
		}
	})
	got["% cached before"], got["% cached after"] = before, t.percentCached()
	return throughput(got, size, n)
}

// coldFollowWork follows the end of a partition for as long as one cold scan
// of its past takes.
func coldFollowWork(t trial) figures {
	value, n := t.stock(coldBytes)
	f := t.reopen()
	defer func() { check(f.close()) }()
	before := t.evict()
	r := furrowRelay(f.p, value)
	defer r.stop()
	// The first append wakes the partition, which is not the scan's doing.
	r.send()
	<-r.arrived

	more := func(sent int) bool { return sent < t.count(2000) }
	if t.name != noScan.name {
		var scanned atomic.Bool
		go func() { t.scanOld(f.p, n); scanned.Store(true) }()
		more = func(int) bool { return !scanned.Load() }
	}
	var samples int
	got := r.latency(func(sent int) bool { samples = sent; return more(sent) })
	got["% cached before"], got["samples"] = before, float64(samples)
	return got
}
