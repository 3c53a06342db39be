package crashtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// fates has a number for each offset: how many attempts have failed, or isFinished.
type fates [300]int

const isFinished = -1

func (f *fates) add(p log.Progress) {
	for _, r := range append(slices.Clip(p.Finished), log.OffsetRange{Next: p.Offset}) {
		for offset := r.First; offset < r.Next; offset++ {
			f[offset] = isFinished
		}
	}
	for _, r := range p.Retries {
		if f[r.Offset] != isFinished {
			f[r.Offset] = r.Attempts
		}
	}
}

func fatesIn(store *log.Store) (f fates, err error) {
	g, err := store.Group(group)
	if err != nil {
		return f, err
	}
	stored, err := g.Progress(store.Topics()[0].Partitions()[0])
	f.add(stored)
	return f, err
}

func fatesOn(disk *simfs.Disk, readOnly bool) (fates, error) {
	mountPoint, unmount := disk.Mount()
	defer unmount()
	store, err := log.Open(storePath(mountPoint), log.Options{ReadOnly: readOnly, Logger: silent})
	if err != nil {
		return fates{}, err
	}
	f, err := fatesIn(store)
	return f, errors.Join(err, store.Close())
}

// scatter makes one change to a group's progress, and to the model of it.
func scatter(g *log.Group, store *log.Store, model *fates, rng *rand.Rand) error {
	p, size := store.Topics()[0].Partitions()[0], int64(len(model))
	if _, end := p.Bounds(); end < size {
		_, err := p.Append(make([]log.Record, size-end)...)
		return err
	}
	offset := rng.Int64N(size)
	one := log.OffsetRange{First: offset, Next: offset + 1}
	switch rng.IntN(25) {
	case 0:
		*model = fates{}
		model.add(log.Progress{Offset: offset / 8})
		return g.Reset(p, offset/8)
	case 1:
		clear(model[offset+1:])
		return p.TruncateAfter(offset)
	}
	claims, err := g.Claim(p)
	if err != nil {
		return err
	}
	defer claims[0].Release()
	change := log.Progress{Finished: []log.OffsetRange{one}}
	if model[offset] != isFinished && rng.IntN(3) == 0 {
		model.add(change)
		return store.Update(func(tx *log.Tx) error { return tx.Consume(claims[0], one) })
	}
	change.Offset = offset / 8
	for range rng.IntN(60) {
		change.Retries = append(change.Retries, log.RetryState{Offset: rng.Int64N(size), Attempts: 1 + rng.IntN(9), Due: time.Now()})
	}
	model.add(change)
	return claims[0].Commit(change)
}

// Ranges and retries are stored as changes, with snapshots between. The power fails
// before each write to the state log and after each call, while another process watches.
func TestScatteredProgressSurvivesPowerCuts(t *testing.T) {
	t.Parallel()
	rng, disk := seeded.Rand(t), simfs.New(simfs.Traits{Plain: true}, 0)
	mountPoint, unmount := disk.Mount()
	defer unmount()
	store, err := log.Open(storePath(mountPoint), log.Options{MaxBytes: 1 << 20, NoMappedWrites: true, Logger: silent})
	check(t, err)
	defer store.Close()
	topic, err := store.EnsureTopic("t", log.Config{Sync: log.SyncAlways})
	check(t, err)
	g, err := store.Group(group)
	check(t, err)
	check(t, g.Reset(topic.Partitions()[0], 0))
	watcher, err := log.Open(storePath(mountPoint), log.Options{ReadOnly: true, Logger: silent})
	check(t, err)
	defer watcher.Close()

	var mu sync.Mutex // guards during and deleted
	var during []*simfs.Disk
	deleted, cuts := 0, rand.New(rand.NewPCG(rng.Uint64(), 0))
	disk.Intercept(func(call simfs.Call) error {
		if !strings.Contains(call.Path, catalog.StateTopic) || !slices.Contains([]simfs.Op{simfs.Write, simfs.Sync, simfs.SyncDir, simfs.Remove}, call.Op) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		during = append(during, disk.PowerCut(cuts.Uint64()))
		if call.Op == simfs.Remove && strings.HasSuffix(call.Path, ".log") {
			deleted++
		}
		return nil
	})
	defer disk.Intercept(nil)
	taken := func() (images []*simfs.Disk, snapshots int) {
		mu.Lock()
		defer mu.Unlock()
		images, during = during, nil
		return images, deleted
	}
	want := func(what string, image *simfs.Disk, allowed ...fates) {
		for _, readOnly := range []bool{true, false} {
			got, err := fatesOn(image, readOnly)
			if err != nil || !slices.Contains(allowed, got) {
				t.Fatalf("after a power cut %s, read-only %t: got %v, %v; want one of %v", what, readOnly, got, err, allowed)
			}
		}
	}

	var model fates
	for step, snapshots := 0, 0; snapshots < 3; step++ {
		if step == 2000 {
			t.Fatal("the state log is not being shortened")
		}
		before := model
		check(t, scatter(g, store, &model, rng))
		var images []*simfs.Disk
		images, snapshots = taken()
		for _, image := range images {
			want(fmt.Sprint("in step ", step), image, before, model)
		}
		want(fmt.Sprint("following step ", step), disk.PowerCut(rng.Uint64()), model)
		if rng.IntN(4) == 0 {
			if got, err := fatesIn(watcher); err != nil || got != model {
				t.Fatalf("after step %d, the watcher has %v, %v; want %v", step, got, err, model)
			}
		}
	}
}
