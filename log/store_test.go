package log_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

func TestSettingsAreStoredAndReplacedWhole(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "not", "there")
	cfg := log.Config{
		Partitions: 3, Sync: log.SyncPeriodic, SyncInterval: 7 * time.Millisecond, SegmentBytes: 1 << 20, Compression: log.LZ4,
		RetainAge: time.Hour, RetainBytes: 1 << 40, Compact: true, IndexInterval: 99, MaxAppendBytes: 5000,
	}
	s, _ := create(t, dir, cfg)
	for _, want := range []log.Config{cfg, {Partitions: 3}} {
		check(t, s.Close())
		s = openStore(t, dir, log.Options{})
		topic, err := s.Topic("t")
		check(t, err)
		if topic.Config() != want || len(topic.Partitions()) != 3 || topic.Name() != "t" {
			t.Fatalf("got %+v, want %+v", topic.Config(), want)
		}
		wantErr(t, errOf(s.EnsureTopic("t", log.Config{Partitions: 4})), log.ErrConflict)
		wantErr(t, errOf(topic.Partition(3)), log.ErrNotFound)
		same, err := s.EnsureTopic("t", log.Config{})
		check(t, err)
		if same != topic || topic.Config() != (log.Config{Partitions: 3}) {
			t.Fatalf("after a change: %+v", topic.Config())
		}
	}
}

func TestBadNamesAndSettingsCreateNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{})
	check(t, errOf(s.EnsureTopic("a.b", log.Config{})))
	check(t, errOf(s.EnsureTopic(strings.Repeat("n", 249), log.Config{})))
	before := readTree(t, dir)
	for _, name := range []string{"", ".", "..", "../up", "a b", "é", "a_b", "__furrow_state", strings.Repeat("n", 250)} {
		wantErr(t, errOf(s.EnsureTopic(name, log.Config{})), log.ErrInvalid)
	}
	for _, cfg := range []log.Config{
		{Partitions: -1}, {Sync: 3}, {SyncInterval: -1}, {SegmentBytes: -1}, {Compression: 5}, {RetainAge: -1},
		{RetainBytes: -1}, {IndexInterval: -1}, {MaxAppendBytes: -1},
	} {
		wantErr(t, errOf(s.EnsureTopic("t", cfg)), log.ErrInvalid)
	}
	for _, cfg := range []log.Config{{Partitions: 10_001}, {SegmentBytes: 2 << 30}, {MaxAppendBytes: 256<<20 + 1}} {
		wantErr(t, errOf(s.EnsureTopic("t", cfg)), log.ErrTooLarge)
	}
	wantTree(t, dir, before)
}

func TestTopicAppendRoutesAndSpreads(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		topic, err := openStore(t, t.TempDir(), log.Options{}).EnsureTopic("t", log.Config{Partitions: 5, Sync: mode})
		check(t, err)
		keyless := make([]int, 5)
		for round, size := range []int{1, 2, 7, 90, 200} {
			recs := make([]log.Record, size)
			for i := range recs {
				recs[i] = value(fmt.Sprint(round, i))
				if (round+i)%2 == 0 {
					recs[i].Key = fmt.Append(nil, i%11)
				}
			}
			positions, err := topic.Append(recs...)
			check(t, err)
			last := map[int]int64{}
			for i, at := range positions {
				p, err := topic.Partition(at.Partition)
				check(t, err)
				got, err := p.Get(at.Offset)
				check(t, err)
				if before, ok := last[p.ID()]; string(got.Value) != string(recs[i].Value) || ok && at.Offset != before+1 {
					t.Fatalf("record %d is not at %+v, or out of order", i, at)
				}
				last[p.ID()] = at.Offset
				if recs[i].Key == nil {
					keyless[p.ID()]++
				} else if p != topic.PartitionFor(recs[i].Key) {
					t.Fatalf("key %s went to partition %d", recs[i].Key, p.ID())
				}
			}
		}
		for _, n := range keyless {
			if n < keyless[0]-1 || n > keyless[0] {
				t.Fatalf("keyless records are spread as %v", keyless)
			}
		}
	}
}

func TestTopicAppendSaysWhichRecordsWereNotStored(t *testing.T) {
	t.Parallel()
	topic, err := openStore(t, t.TempDir(), log.Options{}).EnsureTopic("t", log.Config{Partitions: 2, MaxAppendBytes: 500})
	check(t, err)
	positions, err := topic.Append(value("a"), value("b"), value("c"), value(strings.Repeat("d", 500)))
	wantErr(t, err, log.ErrTooLarge)
	if got, want := fmt.Sprint(positions), "[{0 0} {1 -1} {0 1} {1 -1}]"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestDeleteTopicLeavesNothingAndFreesTheName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{Partitions: 2, SegmentBytes: 500})
	check(t, errOf(s.EnsureTopic("t-1", log.Config{})))
	fill(t, p, seeded.Rand(t), 20)
	check(t, s.DeleteTopic("t"))
	wantErr(t, s.DeleteTopic("t"), log.ErrNotFound)
	wantErr(t, errOf(p.Append(value("x"))), log.ErrClosed)
	if left, _ := filepath.Glob(filepath.Join(dir, "t-*")); len(left) != 1 || len(s.Topics()) != 1 {
		t.Fatalf("left: %v", left)
	}
	topic, err := s.EnsureTopic("t", log.Config{})
	check(t, err)
	wantLog(t, topic.Partitions()[0], nil)
}

func TestOnlyOneWriterAtATime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, _ := create(t, dir, log.Config{})
	before := readTree(t, dir)
	wantErr(t, errOf(log.Open(dir, log.Options{})), log.ErrLocked)
	wantErr(t, errOf(log.Open(dir, log.Options{})), log.ErrLocked) // the failed attempt has not let go of the lock
	wantTree(t, dir, before)
	check(t, s.Close())
	reopen(t, dir, log.Options{})
}

func TestEveryCallOnAClosedStoreSaysSo(t *testing.T) {
	t.Parallel()
	s, p := create(t, t.TempDir(), log.Config{})
	topic, r := s.Topics()[0], p.NewReader(0, log.ReadOptions{})
	appendAll(t, p, value("x"))
	check(t, s.Close())
	check(t, s.Close())
	for i, err := range []error{
		errOf(s.EnsureTopic("u", log.Config{})), errOf(s.Topic("t")), s.DeleteTopic("t"), errOf(topic.Append(value("x"))),
		errOf(p.Append(value("x"))), errOf(p.Append()), p.AppendAt(1, value("x")), p.Sync(), errOf(p.Get(0)),
		errOf(drain(p.Records(0))), errOf(drain(p.Follow(t.Context(), 0))), errOf(drain(p.Backward(0, log.ReadOptions{}))),
		errOf(p.OffsetAt(time.Now())), errOf(p.CopyTo(io.Discard, 0, 1)), errOf(r.Poll()), errOf(r.Fetch(t.Context())),
	} {
		if !errors.Is(err, log.ErrClosed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestReadOnlyOpenCreatesNothing(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	wantErr(t, errOf(log.Open(filepath.Join(parent, "missing"), log.Options{ReadOnly: true})), log.ErrNotFound)
	if topics := openStore(t, parent, log.Options{ReadOnly: true}).Topics(); len(topics) > 0 {
		t.Fatalf("got %d topics", len(topics))
	}
	if left, _ := os.ReadDir(parent); len(left) > 0 {
		t.Fatalf("created %v", left)
	}
}

func TestOtherPeoplesDirectoriesAreLeftAlone(t *testing.T) {
	t.Parallel()
	dir := tree{"backup-0/notes.txt": []byte("mine"), "photos/a.log": []byte("mine")}.write(t)
	s := openStore(t, dir, log.Options{})
	if topics := s.Topics(); len(topics) > 0 {
		t.Fatalf("%s passes for a topic", topics[0].Name())
	}
	wantErr(t, errOf(s.EnsureTopic("backup", log.Config{})), log.ErrConflict)
	wantTree(t, filepath.Join(dir, "backup-0"), tree{"notes.txt": []byte("mine")})
}

func TestChangingTheSyncModeSyncsWhatIsPending(t *testing.T) {
	t.Parallel()
	for _, mode := range []log.SyncMode{log.SyncAlways, log.SyncManual} {
		s, p := create(t, t.TempDir(), log.Config{Sync: log.SyncPeriodic, SyncInterval: time.Hour})
		appendAll(t, p, value("x"))
		check(t, errOf(s.EnsureTopic("t", log.Config{Sync: mode})))
		wantOffsets(t, must(p.NewReader(0, log.ReadOptions{DurableOnly: true}).Poll()), 0)
	}
}

func TestAConfigSurvivesJSON(t *testing.T) {
	t.Parallel()
	want, got := log.Config{Sync: log.SyncManual, Compression: log.LZ4}, log.Config{}
	text := must(json.Marshal(want))
	check(t, json.Unmarshal(text, &got))
	if got != want || !strings.Contains(string(text), `"manual"`) {
		t.Fatalf("%s comes back as %+v", text, got)
	}
	wantErr(t, json.Unmarshal([]byte(`{"Sync":"never"}`), &got), log.ErrInvalid)
}
