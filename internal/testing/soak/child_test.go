package soak

import (
	"bufio"
	"context"
	"encoding/gob"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

// child is what the workers of one life share.
type child struct {
	*reporter
	plan       plan
	store      *log.Store
	partitions [len(parts)]*log.Partition
	scheduler  *schedule.Scheduler
	listener   net.Listener
	opened     time.Time
	secrets    chan secret // that nobody writes any more
}

// worker is one goroutine of the child.
type worker struct {
	*child
	ctx    context.Context
	rng    *rand.Rand
	secret secret // the one that it is writing, if any
}

var jobs = []func(*worker){
	(*worker).appendPlainly, (*worker).appendPlainly, (*worker).appendInBursts, (*worker).appendOnce,
	(*worker).appendConditionally, (*worker).transact, (*worker).transact, (*worker).fillTheStore,
	(*worker).setTimers, (*worker).deliverTimers,
	(*worker).consumeExactlyOnce, (*worker).consumeExactlyOnce, (*worker).consumeInBatches, (*worker).awaitGroups,
	(*worker).serve, (*worker).produceOverNetwork, (*worker).consumeOverNetwork,
	(*worker).compact, (*worker).erase, (*worker).backUp, (*worker).truncate,
	(*worker).watchUpkeep, (*worker).readBeside, (*worker).verifyBeside,
}

// runChild works until it is killed or told to stop.
func runChild() {
	input := bufio.NewReader(os.Stdin)
	var p plan
	check(gob.NewDecoder(input).Decode(&p))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	told := make(chan struct{})
	go func() {
		if _, err := input.ReadByte(); err == nil {
			debug.SetTraceback("all")
			panic("the parent asks what every goroutine is doing")
		}
		close(told)
	}()

	rng := rand.New(rand.NewPCG(p.Seed, 0))
	c := openChild(p, rng)
	var workers sync.WaitGroup
	for i, job := range jobs {
		w := &worker{child: c, ctx: ctx, rng: rand.New(rand.NewPCG(p.Seed, uint64(i+1)))}
		workers.Go(func() { job(w) })
	}

	<-told
	c.stopping.Store(true)
	if oneIn(rng, 2) {
		check(c.store.Close()) // under the workers' feet
	}
	stop()
	workers.Wait()
	check(c.store.Close())
}

func openChild(p plan, rng *rand.Rand) *child {
	c := &child{reporter: newReporter(os.Stdout, p.Life), plan: p, secrets: make(chan secret, 8)}
	op := c.begin(request{Kind: openingTheStore})
	c.store = must(log.Open(p.Store, log.Options{
		MaxBytes:        maxBytes,
		Logger:          slog.New(slog.NewTextHandler(c.reporter, nil)),
		MaxOpenSegments: pick(rng, 0, 0, 8),
		NoJournal:       oneIn(rng, 5),
	}))
	for _, topic := range topics {
		must(c.store.EnsureTopic(topic, configOf(topic, rng)))
	}
	c.partitions = partitionsOf(c.store)
	c.scheduler = must(schedule.Open(c.store, schedule.Options{}))
	check(must(c.store.Group(inBatches.String())).Resume())
	c.listener, c.opened = listenOnLoopback(), time.Now()
	c.end(op, nil, nil)
	return c
}

// rest waits for up to limit, and reports whether to go on. A life that drags on rests longer,
// so that on a slow machine too the groups catch up, and a backup fits between two truncations.
func (w *worker) rest(limit time.Duration) bool {
	slowdown := 1 + int(time.Since(w.opened).Seconds())/5
	select {
	case <-w.ctx.Done():
		return false
	case <-time.After(upTo(w.rng, limit*time.Duration(slowdown))):
		return !w.stopping.Load()
	}
}
