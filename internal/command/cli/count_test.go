package cli

import (
	"context"
	"testing"

	"github.com/furrow/furrow/log"
)

// meddling is a context that acts each time it is asked whether it has ended.
type meddling struct {
	context.Context
	act func()
}

func (m meddling) Err() error {
	m.act()
	return m.Context.Err()
}

func TestCountingKeysOutlastsRetentionAndAppends(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := log.Open(t.TempDir(), log.Options{})
	check(err)
	defer func() { check(store.Close()) }()
	topic, err := store.CreateTopic("t", log.Config{Sync: log.SyncManual})
	check(err)
	p, ada := topic.Partitions()[0], []byte("ada")
	appendOne := func(key []byte) {
		_, err := p.Append(log.Record{Key: key, Value: make([]byte, 100_000)})
		check(err)
	}
	for range 40 {
		appendOne(ada)
	}

	looks := 0
	n, err := countWithKeys(meddling{t.Context(), func() {
		looks++
		if looks == 2 {
			check(p.TruncateBefore(35))
		} else if looks > 40 {
			t.Fatal("it is chasing the appends")
		}
		appendOne([]byte("bo"))
	}}, p, [][]byte{ada})
	check(err)
	if n != 5 {
		t.Errorf("counted %d records, want the 5 that are left", n)
	}
}
