package capture_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/engine/capture"
	"github.com/furrow/furrow/internal/engine/cleaner"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/writer"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func appendOne(p *partition.Writable) error {
	_, err := p.Append(writer.Condition{}, make([]batch.Record, 1))
	return err
}

// threeSegments returns a partition with a segment for each of the offsets 0 to 2.
func threeSegments(t *testing.T) *partition.Writable {
	t.Helper()
	s, err := store.Open(t.TempDir(), store.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	topic, err := s.Topics.Ensure("t", store.Config{Settings: config.Settings{Sync: config.SyncManual, SegmentBytes: 1}})
	check(t, err)
	p, err := topic.Layout().Partitions[0].Engine.Writable()
	check(t, err)
	for range 3 {
		check(t, appendOne(p))
	}
	return p
}

func TestWhatACaptureHoldsAfterAChange(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*partition.Writable) error
		bases  []int64 // in the order in which they are copied
		err    error
	}{
		"an append is left out":   {appendOne, []int64{2, 1, 0}, nil},
		"a new start has to wait": {func(p *partition.Writable) error { return p.Cleaner.TruncateBefore(2) }, []int64{2, 1, 0}, nil},
		"making room does not": {func(p *partition.Writable) error {
			p.Cleaner.Tenant().DropOldest(func() bool { return true })
			return nil
		}, []int64{2, 1}, nil},
		"a truncation ends it": {func(p *partition.Writable) error {
			return new(txn.Rounds).Between(func(noRound txn.NoRound) error {
				return p.Cleaner.Truncate(noRound, cleaner.After(1), func(int64) error { return nil })
			})
		}, nil, capture.ErrLost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := threeSegments(t)
			held, err := p.Captures.Begin()
			check(t, err)
			defer held.Release()
			new(txn.Rounds).WithTurn(func(turn txn.Turn) { capture.Take(turn, []*capture.Capture{held}) })
			check(t, c.change(p))

			var bases []int64
			state, _, err := held.Files(func(f capture.File) error {
				if base, _, _ := segment.ParseName(f.Name); strings.HasSuffix(f.Name, segment.Log) {
					bases = append(bases, base)
				}
				return nil
			})
			if !slices.Equal(bases, c.bases) || !errors.Is(err, c.err) {
				t.Fatalf("got the segments %v, %v; want %v, %v", bases, err, c.bases, c.err)
			}
			if err == nil && (state.Start != slices.Min(bases) || state.Recovery.Offset != 3 || p.Durable() < 3) {
				t.Errorf("the copy has %d to %d, and its source is durable below %d", state.Start, state.Recovery.Offset, p.Durable())
			}
		})
	}
}
