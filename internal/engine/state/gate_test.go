package state_test

import (
	"errors"
	"testing"

	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log/logerr"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onePartition(t *testing.T) (*store.Store, *partition.Writable) {
	t.Helper()
	s, err := store.Open(t.TempDir(), store.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	topic, err := s.Topics.Ensure("t", store.Config{Settings: config.Settings{Sync: config.SyncManual}})
	check(t, err)
	p, err := topic.Layout().Partitions[0].Engine.Writable()
	check(t, err)
	return s, p
}

// claim claims p while removals are paused in the topics of paused.
func claim(k *state.Keeper, p *partition.Writable, paused ...*partition.Writable) error {
	none := func([][16]byte) []*partition.Writable { return nil }
	return k.PauseRemovals(paused, none, func(paused state.Paused) error {
		_, err := paused.Claim("g", p)
		return err
	})
}

func TestLateCallsLeaveNothingOfADeletedTopic(t *testing.T) {
	t.Parallel()
	s, p := onePartition(t)
	k := state.NewKeeper(nil)
	check(t, claim(k, p, p))
	if n := k.CountGates(); n != 1 {
		t.Fatalf("one topic has %d gates", n)
	}
	check(t, s.Topics.Delete("t"))
	check(t, k.ForgetTopic(p.ID().Topic))

	k.Consumed(p.ID())
	for _, err := range []error{claim(k, p, p), k.Truncate(p, cleaner.After(0))} {
		if !errors.Is(err, logerr.ErrClosed) {
			t.Errorf("got %v, want ErrClosed", err)
		}
	}
	if n := k.CountGates(); n != 0 {
		t.Errorf("%d gates are left", n)
	}
}

func TestAClaimNeedsItsTopicPaused(t *testing.T) {
	t.Parallel()
	_, p := onePartition(t)
	if err := claim(state.NewKeeper(nil), p); !errors.Is(err, logerr.ErrInvalid) {
		t.Errorf("got %v, want ErrInvalid", err)
	}
}
