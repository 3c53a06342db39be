package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

const (
	maxBytes     = 4 << 20
	segmentBytes = 64 << 10
	retainBytes  = 8 * segmentBytes
	retainAge    = 2 * time.Second
)

// The topics differ only in what removes their records. Every kind of work goes to each.
const (
	queue  = "queue"  // loses what every group has consumed
	table  = "table"  // is compacted
	stream = "stream" // is kept by age and size, and also takes the dead letters
)

var topics = []string{queue, table, stream}

// part is a partition, as an index into parts.
type part int

var parts = [...]struct {
	topic string
	id    int
}{{queue, 0}, {queue, 1}, {table, 0}, {table, 1}, {stream, 0}}

func partOf(topic string, id int) part {
	for p := range part(len(parts)) {
		if p.topic() == topic && parts[p].id == id {
			return p
		}
	}
	panic(fmt.Sprintf("there is no partition %s-%d", topic, id))
}

func anyPart(rng *rand.Rand) part { return part(rng.IntN(len(parts))) }
func (p part) topic() string      { return parts[p].topic }
func (p part) String() string     { return fmt.Sprintf("%s-%d", p.topic(), parts[p].id) }

// group is a consumer group, as an index into groups.
type group int

const (
	exactlyOnce group = iota
	inBatches
	overNetwork
)

var groups = [...]struct {
	name   string
	topics []string
}{
	exactlyOnce: {"exactly-once", []string{queue, table}},
	inBatches:   {"in-batches", topics},
	overNetwork: {"over-network", topics},
}

func (g group) String() string    { return groups[g].name }
func (g group) reads(p part) bool { return slices.Contains(groups[g].topics, p.topic()) }

// repackCodec is one that no append uses, so a batch that has it was repacked.
const repackCodec = log.LZ4

// configOf chooses a topic's settings for one life.
func configOf(topic string, rng *rand.Rand) log.Config {
	cfg := log.Config{
		Partitions:   2,
		Sync:         pick(rng, log.SyncAlways, log.SyncPeriodic, log.SyncManual),
		SyncInterval: 50 * time.Millisecond,
		SegmentBytes: segmentBytes,
		Compression:  pick(rng, log.Uncompressed, log.Uncompressed, log.Snappy),
		KeyIndex:     true,
		Repack:       repackCodec,
	}
	switch topic {
	case queue:
		cfg.RetainUntilConsumed = true
	case table:
		cfg.Compact = true
		cfg.TombstoneAge = 300 * time.Millisecond
		cfg.MaxCompactionLag = pick(rng, 0, 2*time.Second)
	case stream:
		cfg.Partitions = 1
		cfg.RetainAge = retainAge
		cfg.RetainBytes = retainBytes
	}
	return cfg
}

// createStore makes the topics and groups, so that even the first life may die at any moment.
func createStore(dir string, rng *rand.Rand) {
	store := must(log.Open(dir, log.Options{MaxBytes: maxBytes}))
	for _, topic := range topics {
		must(store.EnsureTopic(topic, configOf(topic, rng)))
	}
	for g := range group(len(groups)) {
		for p, partition := range partitionsOf(store) {
			if g.reads(part(p)) {
				check(must(store.Group(g.String())).Reset(partition, log.Oldest))
			}
		}
	}
	check(store.Close())
}

func partitionsOf(store *log.Store) (all [len(parts)]*log.Partition) {
	for p, name := range parts {
		all[p] = must(must(store.Topic(name.topic)).Partition(name.id))
	}
	return all
}
