package eventsourcing_test

import (
	"testing"

	"github.com/hallgren/eventsourcing/core"
	"github.com/hallgren/eventsourcing/core/testsuite"

	"github.com/furrow/furrow/examples/eventsourcing"
	"github.com/furrow/furrow/log"
)

func open(t *testing.T) *log.Store {
	t.Helper()
	store, err := log.Open(t.TempDir(), log.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	return store
}

func TestEventStoreSuite(t *testing.T) {
	testsuite.Test(t, func() (core.EventStore, func(), error) {
		events, err := eventsourcing.NewEvents(open(t), "events")
		return events, func() {}, err
	})
}

func TestFetcherSuite(t *testing.T) {
	events, err := eventsourcing.NewEvents(open(t), "events")
	if err != nil {
		t.Fatal(err)
	}
	testsuite.TestFetcher(t, events, events.All(0))
}

func TestSnapshotStoreSuite(t *testing.T) {
	testsuite.TestSnapshotStore(t, func() (core.SnapshotStore, func(), error) {
		snapshots, err := eventsourcing.NewSnapshots(open(t), "snapshots")
		return snapshots, func() {}, err
	})
}
