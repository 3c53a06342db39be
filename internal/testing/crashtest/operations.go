package crashtest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// target is the partition that an operation works on.
type target struct {
	topic  *topic
	model  *partition
	actual *log.Partition
}

func (t target) String() string { return catalog.DirName(t.topic.name, t.model.id) }

// focus is what a history dwells on. A fault that needs several rare things to
// coincide is hardly ever met by one that does a bit of everything.
type focus int

const (
	mixed      focus = iota
	tearing          // unsynced appends, and recoveries that are interrupted
	mending          // damage and repair
	journaling       // durable appends to many partitions, beside all that removes records
)

// operations are what a history is made of, each with its share of the steps in
// each focus.
var operations = []struct {
	weights [4]int
	run     func(*history, target) error
}{
	{[4]int{24, 6, 3, 10}, (*history).appendOnce},
	{[4]int{10, 6, 1, 3}, (*history).appendMany},
	{[4]int{8, 0, 0, 2}, (*history).appendConcurrently},
	{[4]int{2, 0, 0, 12}, (*history).appendEverywhere},
	{[4]int{8, 0, 0, 3}, (*history).sync},
	{[4]int{6, 0, 0, 2}, (*history).wait},
	{[4]int{6, 0, 0, 1}, (*history).read},
	{[4]int{5, 0, 0, 3}, (*history).ensureTopic},
	{[4]int{2, 0, 0, 1}, (*history).deleteTopic},
	{[4]int{2, 0, 3}, (*history).damage},
	{[4]int{4, 0, 0, 2}, (*history).truncateBefore},
	{[4]int{4, 0, 0, 4}, (*history).truncateAfter},
	{[4]int{2, 0, 0, 2}, (*history).reset},
	{[4]int{6, 0, 0, 3}, (*history).compact},
	{[4]int{4, 0, 0, 4}, (*history).erase},
	{[4]int{12, 0, 0, 18}, (*history).update},
	{[4]int{4, 0, 0, 3}, (*history).commit},
	{[4]int{5, 0, 0, 2}, (*history).appendOnceOnly},
	{[4]int{3, 0, 0, 1}, (*history).mirror},
	{[4]int{2, 0, 0, 1}, (*history).closeAmidAppends},
	{[4]int{4, 2, 0, 1}, func(h *history, _ target) error { return h.close() }},
}

// pick chooses the next operation for an open store.
func (h *history) pick() func() error {
	if len(h.ledger.liveTopics()) == 0 {
		return func() error { return h.ensureTopic(target{}) }
	}
	t, err := h.pickTarget()
	total := 0
	for _, op := range operations {
		total += op.weights[h.focus]
	}
	i := 0
	for n := h.rng.IntN(total); n >= operations[i].weights[h.focus]; i++ {
		n -= operations[i].weights[h.focus]
	}
	return func() error {
		if err != nil {
			return err
		}
		return operations[i].run(h, t)
	}
}

func (h *history) pickTarget() (target, error) {
	live := h.ledger.liveTopics()
	t := target{topic: live[h.rng.IntN(len(live))]}
	t.model = t.topic.partitions[h.rng.IntN(len(t.topic.partitions))]
	actual, err := h.store.Topic(t.topic.name)
	if err == nil {
		t.actual, err = actual.Partition(t.model.id)
	}
	return t, err
}

func (l *ledger) liveTopics() (live []*topic) {
	for _, t := range l.topics {
		if t.acked != 0 && t.removalBegan == 0 && t.gone == 0 {
			live = append(live, t)
		}
	}
	return live
}

// fork returns a generator for another goroutine.
func fork(rng *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(rng.Uint64(), 0)) }

func (h *history) sync(t target) error {
	h.logf("Sync %v", t)
	began := h.ledger.now()
	err := t.actual.Sync()
	if err == nil {
		h.ledger.note(func(now tick) { t.model.synced(began, now) })
	}
	return h.tolerate(err)
}

// wait lets the periodic sync, the saving of the recovery point and the closing
// of an idle partition happen.
func (h *history) wait(target) error {
	const longestInterval = time.Second
	pause := []time.Duration{50 * time.Millisecond, longestInterval, 6 * time.Second}[h.rng.IntN(3)]
	h.logf("wait %v", pause)
	began := h.ledger.now()
	time.Sleep(pause)
	synctest.Wait()
	if pause < longestInterval || h.saboteur.hasFaulted() {
		return nil
	}
	for _, t := range h.ledger.liveTopics() {
		h.ledger.note(func(now tick) {
			for _, p := range t.partitions {
				if t.config().Sync == log.SyncPeriodic {
					p.synced(began, now)
				}
				if t.config().Sync == log.SyncPeriodic && pause > 2*longestInterval {
					p.floors = append(p.floors, floor{lifetime{began: now, acked: now, durable: now}, p.end()})
				}
			}
		})
	}
	return nil
}

func (h *history) read(t target) error {
	h.logf("read %v", t)
	now := moment{from: h.ledger.now()}
	c, err := readPartition(t.actual)
	now.to = h.ledger.now()
	if err != nil {
		return h.tolerate(err)
	}
	h.ledger.note(func(tick) { _, err = h.ledger.checkPartition(t.model, c, now) })
	return cmp.Or(err, h.tolerate(checkLookups(t.actual, c, h.rng.IntN)))
}

func (h *history) ensureTopic(target) error {
	name := []string{"a", "b"}[h.rng.IntN(2)]
	config := log.Config{
		Sync:          log.SyncMode(h.rng.IntN(3)),
		SyncInterval:  []time.Duration{0, 20 * time.Millisecond}[h.rng.IntN(2)],
		SegmentBytes:  []int64{1, 200, 200, 500, 1500, 4000}[h.rng.IntN(6)],
		IndexInterval: 1 + h.rng.IntN(300),
		Compression:   []log.Codec{log.Uncompressed, log.Snappy, log.LZ4, log.Gzip}[h.rng.IntN(4)*(h.rng.IntN(5)/4)],
	}
	config.KeyIndex = h.rng.IntN(3) == 0
	switch h.rng.IntN(12) {
	case 0:
		config.RetainBytes = 600
	case 1:
		config.RetainAge = 2 * time.Second
	case 2:
		config.SegmentAge = 500 * time.Millisecond
	case 3, 4, 5, 6:
		config.Compact, config.TombstoneAge = true, []time.Duration{time.Millisecond, time.Hour}[h.rng.IntN(2)]
	}
	config.Repack = oneOf(h.rng, log.Uncompressed, log.Uncompressed, log.Uncompressed, log.Snappy)
	if config.Compact {
		config.MaxCompactionLag = oneOf(h.rng, 0, 0, time.Second)
	}
	partitions := 1 + h.rng.IntN(4)/3
	switch h.focus {
	case tearing, mending:
		config = log.Config{Sync: log.SyncManual, SegmentBytes: []int64{100, 200, 1500}[h.rng.IntN(3)]}
	case journaling:
		config.Sync, config.SegmentBytes = oneOf(h.rng, log.SyncAlways, log.SyncAlways, config.Sync), oneOf[int64](h.rng, 700, 1500, 4000)
		partitions = 2 + h.rng.IntN(3)
	case mixed:
	}
	var t *topic
	s := new(setting)
	h.ledger.note(func(now tick) {
		// A creation that failed is still this name's topic, and a deletion
		// that failed is finished first.
		for _, other := range h.ledger.topics {
			if other.name == name && other.began != 0 && other.removalBegan == 0 && other.gone == 0 {
				t = other
			}
		}
		if t == nil {
			t = &topic{lifetime: lifetime{began: now}, name: name, tag: 1<<20 + len(h.ledger.topics)}
			for id := range partitions {
				t.partitions = append(t.partitions, &partition{id: id})
			}
			h.ledger.topics = append(h.ledger.topics, t)
		}
		config.Partitions, config.MaxAppendBytes = len(t.partitions), t.tag
		*s = setting{lifetime{began: now}, config}
		t.settings = append(t.settings, s)
		for _, p := range t.partitions {
			p.allow(config, h.options, now)
		}
	})
	h.logf("EnsureTopic %s: %+v", name, config)
	_, err := h.store.EnsureTopic(name, config)
	if err != nil {
		return h.tolerate(err)
	}
	h.ledger.note(func(now tick) {
		for _, other := range t.settings {
			other.confirm(other == s, now)
		}
		for _, other := range h.ledger.topics {
			if other.name == name && (other != t || t.acked == 0) {
				other.confirm(other == t, now)
			}
		}
		for _, p := range t.partitions {
			p.floors = append(p.floors, floor{lifetime: lifetime{began: now, acked: now, durable: now}})
		}
	})
	return nil
}

func (h *history) deleteTopic(t target) error {
	h.logf("DeleteTopic %s", t.topic.name)
	h.ledger.note(func(now tick) { t.topic.removalBegan = now })
	err := h.store.DeleteTopic(t.topic.name)
	if err == nil {
		h.ledger.note(func(now tick) { t.topic.gone = now })
	}
	return h.tolerate(err)
}

// damage garbles a batch of a closed store. The next step repairs it.
func (h *history) damage(t target) error {
	if err := cmp.Or(h.close(), h.checkImages()); err != nil || h.saboteur.hasFaulted() || h.saboteur.hasDied() || t.model.changed {
		return err
	}
	dir := filepath.Join(h.dir, t.String())
	files := h.disk.Files(dir)
	var logs []string
	for name, data := range files {
		if strings.HasSuffix(name, segment.Log) && batch.Batch(data).Plausible() {
			logs = append(logs, name)
		}
	}
	if len(logs) == 0 {
		return nil
	}
	slices.Sort(logs)
	name := logs[h.rng.IntN(len(logs))]
	b, position := batch.Batch(files[name]), int64(0)
	for b[b.Size():].Plausible() && h.rng.IntN(2) == 0 {
		b, position = b[b.Size():], position+b.Size()
	}
	b = b[:b.Size()]
	h.logf("damage offset %d of %v", b.BaseOffset(), t)
	first, next := b.BaseOffset(), b.NextOffset()
	const checksummed = 17
	b[checksummed+h.rng.IntN(len(b)-checksummed)] ^= 0x10

	h.disk.Intercept(nil)
	defer h.disk.Intercept(h.saboteur.intercept)
	err := vfs.With(h.disk, filepath.Join(dir, name), vfs.Write, func(f vfs.File) error {
		_, err := f.WriteAt(b, position)
		return cmp.Or(err, f.Sync())
	})
	h.ledger.note(func(now tick) {
		certain := lifetime{began: now, acked: now, durable: now}
		h.ledger.damage, t.model.gapsBelow = certain, max(t.model.gapsBelow, next)
		t.model.damaged = append(t.model.damaged, garbled{certain, b})
		for _, r := range t.model.records {
			if r.gone == 0 && r.Offset >= first && r.Offset < next {
				r.removalBegan, r.gone = now, now
			}
		}
	})
	if err != nil {
		return fmt.Errorf("garbling: %w", err)
	}
	return nil
}
