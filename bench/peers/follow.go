package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

const (
	fromCall = "µs p99 from the call"
	handOff  = "µs p99 hand-off alone"
)

// A relay carries one record at a time to a follower in another goroutine.
type relay struct {
	// send appends a record, and returns the time at which it was written.
	send    func() time.Time
	arrived <-chan time.Time
	stop    func()
}

// furrowRelay's follower is woken inside Append, so its hand-off alone leaves
// out the cost of waking, which the bare side's includes.
func furrowRelay(p *log.Partition, value []byte) relay {
	ctx, cancel := context.WithCancel(context.Background())
	tail, arrived := p.Follow(ctx, log.Newest), make(chan time.Time, 1)
	var follower sync.WaitGroup
	follower.Go(func() {
		for r, err := range tail {
			now := time.Now()
			if errors.Is(err, context.Canceled) {
				return
			}
			check(err)
			expect(r.Value, value)
			arrived <- now
		}
	})
	recs := records([][]byte{value})
	send := func() time.Time { must(p.Append(recs...)); return time.Now() }
	return relay{send, arrived, func() { cancel(); follower.Wait() }}
}

// bareRelay is a write, a channel hand-off and one pread.
func bareRelay(dir string, value []byte) relay {
	f := must(os.Create(filepath.Join(dir, "log")))
	written, arrived := make(chan struct{}, 1), make(chan time.Time, 1)
	var follower sync.WaitGroup
	follower.Go(func() {
		buf, at := make([]byte, len(value)), int64(0)
		for range written {
			at += int64(must(f.ReadAt(buf, at)))
			now := time.Now()
			expect(buf, value)
			arrived <- now
		}
	})
	send := func() time.Time {
		must(f.Write(value))
		now := time.Now()
		written <- struct{}{}
		return now
	}
	return relay{send, arrived, func() { close(written); follower.Wait(); check(f.Close()) }}
}

// latency sends a record, and more for as long as more says so.
func (r relay) latency(more func(sent int) bool) figures {
	// The pause lets the follower go back to waiting. It spins, because a sleep
	// this short may last a millisecond.
	const pause = 100 * time.Microsecond
	var whole, alone []float64
	for len(whole) == 0 || more(len(whole)) {
		for until := time.Now().Add(pause); time.Now().Before(until); {
			continue
		}
		called := time.Now()
		written := r.send()
		arrived := <-r.arrived
		whole = append(whole, float64(arrived.Sub(called))/1e3)
		// A follower on another core can have the record before Append returns.
		alone = append(alone, float64(max(0, arrived.Sub(written)))/1e3)
	}
	return figures{
		fromCall: quantile(whole, 0.99), "µs p50 from the call": quantile(whole, 0.5),
		handOff: quantile(alone, 0.99), "µs p50 hand-off alone": quantile(alone, 0.5),
	}
}

func followWork(t trial) figures {
	value, n := values(options{batch: 1, size: 100})[0], t.count(5000)
	var r relay
	if t.name == bare.name {
		r = bareRelay(t.dir, value)
	} else {
		f := t.reopen()
		defer func() { check(f.close()) }()
		r = furrowRelay(f.p, value)
	}
	defer r.stop()
	t.warm(n * 170)
	return r.latency(func(sent int) bool { return sent < n })
}
