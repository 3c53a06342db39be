package log_test

import (
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func TestCreateTopicLeavesAnExistingTopicAlone(t *testing.T) {
	t.Parallel()
	dir, want := t.TempDir(), log.Config{Partitions: 2, RetainAge: time.Hour, NeverDrop: true}
	for _, cfg := range []log.Config{want, {Partitions: 5, Compact: true}, {}} {
		store := openStore(t, dir, log.Options{})
		if got := must(store.CreateTopic("t", cfg)).Config(); got != want {
			t.Errorf("given %+v: got %+v", cfg, got)
		}
		wantErr(t, errOf(store.CreateTopic("t", log.Config{RetainAge: -1})), log.ErrInvalid)
		check(t, store.Close())
		wantErr(t, errOf(store.CreateTopic("t", cfg)), log.ErrClosed)
	}
	wantErr(t, errOf(openStore(t, dir, log.Options{ReadOnly: true}).CreateTopic("t", want)), log.ErrReadOnly)
}

func TestEnsureTopicLogsWhatItChanges(t *testing.T) {
	t.Parallel()
	logged := new(messages)
	store := openStore(t, t.TempDir(), log.Options{Logger: logged.logger()})
	cfg := log.Config{RetainAge: time.Hour, KeyIndex: true}
	for _, cfg := range []log.Config{cfg, cfg, {KeyIndex: true, NeverDrop: true}} {
		must(store.EnsureTopic("t", cfg))
	}
	const want = `topic=t RetainAge="1h0m0s -> 0s" NeverDrop="false -> true"` + "\n"
	if got := logged.String(); strings.Count(got, "\n") != 1 || !strings.HasSuffix(got, want) {
		t.Errorf("logged %s", got)
	}
}

func TestAddPartitionsWarnsWhereItDefeatsVersionChecks(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ index, records bool }{{true, true}, {true, false}, {false, true}} {
		logged := new(messages)
		topic := must(openStore(t, t.TempDir(), log.Options{Logger: logged.logger()}).CreateTopic("t", log.Config{KeyIndex: c.index}))
		if c.records {
			must(topic.Partitions()[0].Append(log.Record{Key: []byte("k")}))
		}
		check(t, topic.AddPartitions(1))
		if strings.Contains(logged.String(), "AppendIfLatest") != (c.index && c.records) {
			t.Errorf("%+v: logged %q", c, logged)
		}
	}
}

func TestDropOldestSparesATopicWithNeverDrop(t *testing.T) {
	t.Parallel()
	store := openStore(t, t.TempDir(), log.Options{MaxBytes: 1 << 20, WhenFull: log.DropOldest})
	table := must(store.CreateTopic("table", log.Config{Sync: log.SyncManual, NeverDrop: true})).Partitions()[0]
	metrics := must(store.CreateTopic("metrics", log.Config{Sync: log.SyncManual})).Partitions()[0]
	rec := log.Record{Value: make([]byte, 20<<10)}
	must(table.Append(rec))
	for range 100 {
		must(metrics.Append(rec))
	}
	wantErr(t, errOf(metrics.Get(0)), log.ErrOutOfRange)

	var err error
	var last int64
	for ; err == nil && last < 100; last++ {
		_, err = table.Append(rec)
	}
	wantErr(t, err, log.ErrFull)
	if !strings.Contains(err.Error(), "NeverDrop") || last < 30 {
		t.Errorf("after %d records: %v", last, err)
	}
	must(table.Get(0))

	check(t, table.TruncateBefore(last/2))
	must(table.Append(rec))
	must(metrics.Append(rec))
}
