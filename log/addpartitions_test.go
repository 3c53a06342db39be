package log_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestAddPartitionsKeepsRecordsAndRoutesByTheNewCount(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	s, reader := sh.open(t), openStore(t, sh.dirs[0], log.Options{ReadOnly: true})
	topic := must(s.Topic("t"))
	held := topic.Partitions()
	check(t, topic.AddPartitions(2))
	if !slices.Equal(topic.Partitions()[:4], held) {
		t.Fatal("the old partitions have been replaced")
	}
	labelPartitions(t, topic)
	sh.wantSpread(t, "t", 3, 3)
	wantLabelled(t, reader, "t", 6)

	born := must(s.EnsureTopic("born", log.Config{Partitions: 6}))
	for i := range 100 {
		if key := fmt.Append(nil, i); topic.PartitionFor(key).ID() != born.PartitionFor(key).ID() {
			t.Fatalf("key %s is not routed among six partitions", key)
		}
	}
	wantErr(t, errOf(s.EnsureTopic("t", log.Config{Partitions: 4})), log.ErrConflict)
	check(t, s.Close())
	wantLabelled(t, sh.open(t), "t", 6)
}

func TestAddPartitionsRefuses(t *testing.T) {
	t.Parallel()
	dir := tree{"k-1/00000000000000000000.log": plainBatches(0, 1), "u-1/notes": []byte("somebody's")}.write(t)
	s, _ := create(t, dir, log.Config{})
	topic := must(s.Topic("t"))
	blocked := must(s.EnsureTopic("u", log.Config{}))
	before := readTree(t, dir)
	for n, want := range map[int]error{0: log.ErrInvalid, -1: log.ErrInvalid, 10_000: log.ErrTooLarge, math.MaxInt: log.ErrTooLarge} {
		wantErr(t, topic.AddPartitions(n), want)
	}
	wantMention(t, must(s.Topic("k")).AddPartitions(1), log.ErrInvalid, "count")
	wantErr(t, blocked.AddPartitions(1), log.ErrConflict)
	wantErr(t, must(openStore(t, dir, log.Options{ReadOnly: true}).Topic("t")).AddPartitions(1), log.ErrReadOnly)
	wantTree(t, dir, before)

	check(t, s.DeleteTopic("t"))
	wantErr(t, topic.AddPartitions(1), log.ErrClosed)
	next := must(s.EnsureTopic("t", log.Config{}))
	wantErr(t, topic.AddPartitions(1), log.ErrClosed)
	check(t, s.Close())
	wantErr(t, next.AddPartitions(1), log.ErrClosed)
}

func TestAFailedAddPartitionsLeavesTheTopicWorking(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var full atomic.Bool
	spyOn(t, dir, func(c fileCall) error {
		if full.Load() && c.op == "write" && strings.Contains(c.path, "t-3") {
			return log.ErrFull
		}
		return nil
	})
	s, _ := create(t, dir, log.Config{Partitions: 2})
	labelPartitions(t, s.Topics()[0])
	full.Store(true)
	wantErr(t, s.Topics()[0].AddPartitions(2), log.ErrFull)
	for range 2 {
		topic := must(s.EnsureTopic("t", log.Config{Partitions: 2, Compression: log.Gzip}))
		wantLabelled(t, s, "t", 2)
		check(t, errOf(topic.Append(log.Record{Key: []byte("key")})))
		wantErr(t, topic.AddPartitions(1), log.ErrConflict)
		check(t, s.Close())
		s = openStore(t, dir, log.Options{})
	}
	full.Store(false)
	topic := s.Topics()[0]
	check(t, topic.AddPartitions(2))
	labelPartitions(t, topic)
	wantLabelled(t, s, "t", 4)
	if topic.Config().Compression != log.Gzip {
		t.Fatalf("%+v", topic.Config())
	}
}

func TestAddPartitionsUnderLiveAppendsAndAReader(t *testing.T) {
	t.Parallel()
	sh := twoDisks(t)
	s, reader := sh.open(t), openStore(t, sh.dirs[0], log.Options{ReadOnly: true})
	topic := must(s.Topic("t"))
	var done atomic.Bool
	var workers sync.WaitGroup
	var acked [3]map[log.Position]string
	progress := make(chan struct{})
	for w := range acked {
		acked[w] = map[log.Position]string{}
		workers.Go(func() {
			for i := 0; !done.Load(); i++ {
				recs := []log.Record{{Key: fmt.Append(nil, w, "a", i)}, {Key: fmt.Append(nil, w, "b", i)}}
				positions, err := topic.Append(recs...)
				if err != nil {
					t.Error(err)
				}
				for n, at := range positions {
					acked[w][at] = string(recs[n].Key)
				}
				select {
				case progress <- struct{}{}:
				default:
				}
			}
		})
	}
	workers.Go(func() {
		for !done.Load() {
			if seen, err := reader.Topic("t"); err != nil {
				t.Error(err)
			} else if n := len(seen.Partitions()); n%2 != 0 || seen.Config().Partitions != n {
				t.Errorf("a reader sees %d partitions and the count %d", n, seen.Config().Partitions)
			}
		}
	})
	for range 4 {
		if err := topic.AddPartitions(2); err != nil {
			t.Error(err)
		}
		for range 5 {
			<-progress
		}
	}
	done.Store(true)
	workers.Wait()
	check(t, s.Close())

	partitions := sh.open(t).Topics()[0].Partitions()
	if len(partitions) != 12 {
		t.Fatalf("there are %d partitions", len(partitions))
	}
	for _, keys := range acked {
		for at, key := range keys {
			if got, err := partitions[at.Partition].Get(at.Offset); err != nil || string(got.Key) != key {
				t.Fatalf("%+v holds %q, %v, want %q", at, got.Key, err, key)
			}
		}
	}
}
