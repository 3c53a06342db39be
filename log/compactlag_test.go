package log_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

var lagged = log.Config{Compact: true, MaxCompactionLag: time.Hour, KeyIndex: true}

func filesHolding(t *testing.T, dir, text string) (names []string) {
	t.Helper()
	for name, data := range readTree(t, dir) {
		if bytes.Contains(data, []byte(text)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func wantNoSecret(t *testing.T, dir string) {
	t.Helper()
	if names := filesHolding(t, dir, "secret"); len(names) > 0 {
		t.Fatalf("the value is still in %v", names)
	}
}

func TestMaxCompactionLagClearsAQuietTopic(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		s, p := create(t, dir, lagged)
		for _, replacement := range [][]byte{[]byte("new"), nil} {
			appendAll(t, p, compactRecord("k", []byte("secret")))
			commitEvents(t, s, p, compactRecord("k", replacement))
			if names := filesHolding(t, dir, "secret"); len(names) < 2 {
				t.Fatalf("the value should be in a segment and in the journal, and is in %v", names)
			}
			time.Sleep(time.Hour)
			wantNoSecret(t, dir)
			if got := recordsOf(p); len(got) != 1 || !bytes.Equal(got[0].Value, replacement) {
				t.Fatalf("the log has %v", got)
			}
		}
		before := readTree(t, dir)
		time.Sleep(5 * time.Hour)
		wantTree(t, dir, before)
	})
}

func TestMaxCompactionLagClearsTheJournalAfterAnotherCompaction(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		_, p := create(t, dir, lagged)
		appendAll(t, p, compactRecord("k", []byte("secret")), compactRecord("k", nil))
		check(t, p.Compact(t.Context()))
		time.Sleep(time.Hour)
		wantNoSecret(t, dir)
	})
}

func TestMaxCompactionLagHoldsAcrossRestarts(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		s, p := create(t, dir, lagged)
		for range 2 { // before the first purge, and after it
			appendAll(t, p, compactRecord("k", []byte("secret")), compactRecord("k", []byte("new")))
			for range 6 {
				check(t, s.Close())
				s, p = reopen(t, dir, log.Options{})
				time.Sleep(10 * time.Minute)
			}
			wantNoSecret(t, dir)
		}
	})
}

func TestMaxCompactionLagHoldsForOffsetsThatAreUsedAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, dir string) {
		_, p := create(t, dir, lagged)
		appendSingly(t, p, 10)
		time.Sleep(time.Hour)
		check(t, p.TruncateAfter(0))
		appendAll(t, p, compactRecord("k", []byte("secret")), compactRecord("k", nil))
		time.Sleep(time.Hour)
		wantNoSecret(t, dir)
	})
}

func TestMaxCompactionLagAndRepackAreCheckedAndStored(t *testing.T) {
	t.Parallel()
	dir, cfg := t.TempDir(), log.Config{Partitions: 1, Compact: true, MaxCompactionLag: time.Hour, Repack: log.LZ4}
	s, _ := create(t, dir, cfg)
	for _, bad := range []log.Config{{MaxCompactionLag: time.Hour}, {Compact: true, MaxCompactionLag: -1}, {Repack: 5}, {Repack: -1}} {
		wantErr(t, errOf(s.EnsureTopic("t", bad)), log.ErrInvalid)
	}
	check(t, s.Close())
	if got := must(openStore(t, dir, log.Options{}).Topic("t")).Config(); got != cfg {
		t.Fatalf("got %+v, want %+v", got, cfg)
	}
}
