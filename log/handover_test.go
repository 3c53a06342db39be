package log_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

const (
	epochsFile = "t-0/leader-epoch-checkpoint"
	strayID    = ".0123456789abcdef0123456789abcdef-stray"
	deleteID   = ".0123456789abcdef0123456789abcdef-delete"
)

var noCheckpoints = []byte("0\n0\n")

// brokerBatches returns plain batches of one leader epoch.
func brokerBatches(epoch int32, from, to int64) (data []byte) {
	for offset := from; offset < to; offset++ {
		data = must(batch.Encoding{LeaderEpoch: epoch}.Append(data, offset, 1000+offset, keyedValue("k", fmt.Sprint("broker ", epoch))))
	}
	return data
}

// brokersLog is a directory with two records, whose broker has reached epoch 4.
func brokersLog() tree {
	return tree{
		logFile(0): brokerBatches(4, 0, 2), epochsFile: []byte("0\n1\n4 0\n"), kafkaCheckpoint: checkpointAt(2),
		"t-0/partition.metadata": []byte("version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAg"),
	}
}

// renamed gives a partition's directory another name, or with none removes it.
func (files tree) renamed(from, to string) tree {
	moved := tree{}
	for name, data := range files {
		if rest, ok := strings.CutPrefix(name, from+"/"); !ok {
			moved[name] = data
		} else if to != "" {
			moved[to+"/"+rest] = data
		}
	}
	return moved
}

// visited is a store once a broker has started on it, and set the state log aside.
func (files tree) visited(checkpoint []byte) tree {
	return files.renamed("__furrow_state-0", "__furrow_state-0"+strayID).with(kafkaCheckpoint, checkpoint)
}

// rewritten is t-0 once a broker has kept some batches, and appended in epoch 5 up to end.
func (files tree) rewritten(kept int, end int64) tree {
	data := slices.Concat(splitBatches(files[logFile(0)])[:kept]...)
	return files.with(logFile(0), append(data, brokerBatches(5, int64(kept), end)...)).
		with(epochsFile, fmt.Appendf(nil, "0\n2\n4 0\n5 %d\n", kept)).visited(checkpointAt(end))
}

// afterFurrow returns the files once a store has been opened on them, used and closed.
func (files tree) afterFurrow(t *testing.T, use func(*log.Store, *log.Partition)) tree {
	t.Helper()
	dir := files.write(t)
	s, p := reopen(t, dir, log.Options{})
	use(s, p)
	check(t, s.Close())
	return readTree(t, dir)
}

func commitAt(t *testing.T, s *log.Store, p *log.Partition, offset int64) {
	t.Helper()
	c := claim(t, s, "g", p)
	check(t, c.Commit(log.Progress{Offset: offset}))
	c.Release()
}

func wantEpochs(t *testing.T, files tree, from int64, want int32) {
	t.Helper()
	batches := slices.DeleteFunc(storedBatches(t, files.write(t)), func(b batch.Batch) bool { return b.BaseOffset() < from })
	if len(batches) == 0 {
		t.Fatal("there are no batches")
	}
	for _, b := range batches {
		if b.LeaderEpoch() != want {
			t.Fatalf("offset %d has epoch %d, want %d", b.BaseOffset(), b.LeaderEpoch(), want)
		}
	}
}

// everyWay checks a store that is no damaged one after each way of taking it up.
func everyWay(t *testing.T, files tree, want func(t *testing.T, s *log.Store, writable bool)) {
	t.Helper()
	dir := files.write(t)
	if report := must(log.Verify(t.Context(), dir, log.VerifyOptions{})); len(report.Damage) > 0 {
		t.Fatalf("Verify finds %+v", report)
	}
	want(t, openStore(t, dir, log.Options{ReadOnly: true}), false)
	wantTree(t, dir, files)

	repaired, copied := files.write(t), t.TempDir()
	if report := must(log.Repair(t.Context(), repaired, log.RepairOptions{})); len(report.Damage) > 0 {
		t.Fatalf("Repair finds %+v", report)
	}
	for _, dir := range []string{repaired, dir, dir, copied} {
		s := openStore(t, dir, log.Options{})
		want(t, s, true)
		if dir != copied && dir != repaired {
			backUp(t, s, copied)
		}
		check(t, s.Close())
	}
}

func firstPartition(s *log.Store) *log.Partition { return must(s.Topic("t")).Partitions()[0] }

func TestABrokersPartitionKeepsItsEpoch(t *testing.T) {
	t.Parallel()
	files, copied := brokersLog(), t.TempDir()
	for i := range int64(3) {
		files = files.afterFurrow(t, func(s *log.Store, p *log.Partition) {
			if i == 1 {
				check(t, p.Reset(100))
			}
			_, end := p.Bounds()
			wantOnce(t, p, i, 0, 1, end)
			appendAll(t, p, keyedValue("gone", "x"))
			check(t, appendBoth(s, value("x"), p))
			backUp(t, s, copied)
		})
		wantEpochs(t, files, 0, 4)
	}
	appendOne := func(_ *log.Store, p *log.Partition) { appendAll(t, p, value("x")) }
	wantEpochs(t, readTree(t, copied).afterFurrow(t, appendOne), 0, 4)
	wantEpochs(t, files.with("t-0/furrow.state", nil).afterFurrow(t, appendOne), 0, 4)
	wantEpochs(t, brokersLog().afterFurrow(t, appendOne).rewritten(3, 4).afterFurrow(t, appendOne), 3, 5)

	// An earlier release has stamped its own.
	files = brokersLog().with(logFile(0), brokerBatches(9, 0, 2)).with(kafkaCheckpoint, nil).with(epochsFile, nil).afterFurrow(t, appendOne)
	wantEpochs(t, files.with("t-0/furrow.state", nil).with(epochsFile, []byte("0\n1\n4 0\n")).afterFurrow(t, appendOne), 3, -1)
}

func TestABrokersPartitionAsAMirror(t *testing.T) {
	t.Parallel()
	source := slices.Concat(brokerBatches(4, 0, 2), brokerBatches(9, 2, 8))
	send := func(p *log.Partition, from, to int) error {
		return errOf(p.AppendBatches(bytes.NewReader(slices.Concat(splitBatches(source)[from:to]...))))
	}
	files := brokersLog().afterFurrow(t, func(_ *log.Store, p *log.Partition) { check(t, send(p, 2, 4)) })
	files = files.afterFurrow(t, func(_ *log.Store, p *log.Partition) {
		check(t, send(p, 4, 5))
		check(t, send(p, 3, 6))
		appendAll(t, p, value("promoted"))
		wantErr(t, send(p, 7, 8), log.ErrConflict)
	})
	files = files.afterFurrow(t, func(_ *log.Store, p *log.Partition) {
		wantErr(t, send(p, 7, 8), log.ErrConflict)
		wantErr(t, send(p, 6, 8), log.ErrConflict)
		check(t, p.TruncateAfter(5))
		check(t, send(p, 6, 8))
	})
	wantEpochs(t, files, 0, 4)

	// The source's retention has overtaken the mirror.
	files.afterFurrow(t, func(_ *log.Store, p *log.Partition) {
		check(t, p.Reset(100))
		check(t, errOf(p.AppendBatches(bytes.NewReader(brokerBatches(9, 100, 102)))))
	})
}

// usedByFurrow is a broker's log with three appends of producer 7 after the broker's two
// records, and a group that has read all five.
func usedByFurrow(t *testing.T) tree {
	return brokersLog().afterFurrow(t, func(s *log.Store, p *log.Partition) {
		for i := range int64(3) {
			wantOnce(t, p, 7, i, 1, 2+i)
		}
		commitAt(t, s, p, 5)
	})
}

func TestGroupsAndProducersFollowAReturningBroker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ kept, end int64 }{
		"left alone": {5, 5}, "appended to": {5, 8}, "truncated": {3, 3}, "truncated and appended to": {3, 8},
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, usedByFurrow(t).rewritten(int(c.kept), c.end), func(t *testing.T, s *log.Store, writable bool) {
				p := firstPartition(s)
				wantEnd(t, p, c.end)
				if writable || c.kept == 5 {
					wantProgress(t, s, p, log.Progress{Offset: c.kept})
				}
				if writable {
					wantOnce(t, p, 7, 0, 1, 2)
					wantExpected(t, p, 50, c.kept-2)
				}
			})
		})
	}
}

func TestGroupsGoBackOnlyOnce(t *testing.T) {
	t.Parallel()
	usedByFurrow(t).rewritten(3, 8).
		afterFurrow(t, func(s *log.Store, p *log.Partition) { commitAt(t, s, p, 7) }).
		afterFurrow(t, func(s *log.Store, p *log.Partition) { wantProgress(t, s, p, log.Progress{Offset: 7}) })
}

func TestGroupsFollowABrokerOnceTheirLogIsRepaired(t *testing.T) {
	t.Parallel()
	const stateLog = "__furrow_state-0/00000000000000000000.log"
	files := usedByFurrow(t).afterFurrow(t, func(s *log.Store, p *log.Partition) { commitAt(t, s, p, 4) })
	dir := files.with(stateLog, flipped(files[stateLog], 30)).rewritten(3, 8).write(t)
	check(t, openStore(t, dir, log.Options{Logger: quiet}).Close())
	check(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})))
	s, p := reopen(t, dir, log.Options{})
	wantProgress(t, s, p, log.Progress{Offset: 3})
}

func TestAStrayThatFurrowNeverHadIsNotTakenBack(t *testing.T) {
	t.Parallel()
	files := usedByFurrow(t).renamed("t-0", "").visited(noCheckpoints)
	maps.Copy(files, brokersLog().with(kafkaCheckpoint, noCheckpoints).renamed("t-0", "t-0"+strayID))
	everyWay(t, files, func(t *testing.T, s *log.Store, _ bool) { wantErr(t, errOf(s.Topic("t")), log.ErrNotFound) })
}

func TestATopicThatTheBrokerHasDeleted(t *testing.T) {
	t.Parallel()
	files := usedByFurrow(t)
	for _, left := range []tree{files.renamed("t-0", "").visited(noCheckpoints), files.renamed("t-0", "t-0"+deleteID).visited(checkpointAt(5))} {
		everyWay(t, left, func(t *testing.T, s *log.Store, _ bool) { wantErr(t, errOf(s.Topic("t")), log.ErrNotFound) })
	}
	// The broker knows nothing of this deletion.
	wantErr(t, errOf(log.Open(files.renamed("t-0", "").visited(checkpointAt(5)).write(t), log.Options{Logger: quiet})), log.ErrCorrupt)
}

func TestATopicThatTheBrokerHasMadeAnew(t *testing.T) {
	t.Parallel()
	for _, old := range []string{"", "t-0" + deleteID, "t-0" + strayID} {
		files := usedByFurrow(t).renamed("t-0", old).visited(checkpointAt(8))
		files[logFile(0)], files[epochsFile] = brokerBatches(0, 0, 8), []byte("0\n1\n0 0\n")
		everyWay(t, files, func(t *testing.T, s *log.Store, writable bool) {
			p := firstPartition(s)
			wantEnd(t, p, 8)
			if progress, _ := must(s.Group("g")).Progress(p); progress.Offset > 0 {
				t.Fatalf("the group has %+v from the topic before", progress)
			}
			if writable {
				wantExpected(t, p, 3, 0)
			}
		})
	}
}

func TestAPartitionThatTheBrokerHasMovedAway(t *testing.T) {
	t.Parallel()
	files := brokersLog()
	maps.Copy(files, brokersLog().renamed("t-0", "t-1"))
	files = files.afterFurrow(t, func(*log.Store, *log.Partition) {}).renamed("t-0", "").visited([]byte("0\n1\nt 1 2\n"))
	everyWay(t, files, func(t *testing.T, s *log.Store, _ bool) {
		if all := must(s.Topic("t")).Partitions(); len(all) != 1 || all[0].ID() != 1 {
			t.Fatalf("the partitions are %v", all)
		}
	})
}

func TestAReaderFollowsAStrayBackToItsName(t *testing.T) {
	t.Parallel()
	dir := usedByFurrow(t).visited(checkpointAt(5)).write(t)
	reader, followed := reopen(t, dir, log.Options{ReadOnly: true})
	wantProgress(t, reader, followed, log.Progress{Offset: 5})
	s, p := reopen(t, dir, log.Options{})
	appendAll(t, p, value("x"))
	commitAt(t, s, p, 6)
	wantProgress(t, reader, followed, log.Progress{Offset: 6})
}

func TestKafkasSnapshotOnlyAddsToTheProducers(t *testing.T) {
	t.Parallel()
	// The broker has forgotten producer 7, taken appends of 8 and 9, and deleted all of them.
	files := usedByFurrow(t).rewritten(5, 8)
	files[fileAt(8, ".snapshot")] = kafkaSnapshot(
		snapshotted{ID: 8, LastSequence: 40, LastOffset: 6, Open: -1}, snapshotted{ID: 7, LastSequence: 2, LastOffset: 4, Open: -1})
	forgotten := files.with(fileAt(8, ".snapshot"), kafkaSnapshot(snapshotted{ID: 8, LastSequence: 40, LastOffset: 6, Open: -1}))
	for name, files := range map[string]tree{
		"known to both":      files,
		"expired":            forgotten,
		"only in the log":    forgotten.with("t-0/furrow.producers", nil),
		"only in both files": forgotten.with(logFile(0), nil).with(logFile(8), []byte{}),
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				files = files.afterFurrow(t, func(_ *log.Store, p *log.Partition) {
					for i := range int64(3) {
						wantOnce(t, p, 7, i, 1, 2+i)
					}
					wantOnce(t, p, 8, 40, 1, 6)
					wantOnce(t, p, 8, 41, 1, 8)
				})
			}
		})
	}
}
