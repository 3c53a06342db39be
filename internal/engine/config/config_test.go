package config

import (
	"testing"
	"time"
)

func TestDefaults(t *testing.T) {
	want := Settings{SyncInterval: time.Second, SegmentBytes: 256 << 20, IndexInterval: 4096, MaxAppendBytes: 16 << 20, TombstoneAge: 24 * time.Hour}
	var current Current
	current.Set(Settings{})
	if got := *current.Get(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhatIsSetStays(t *testing.T) {
	set := Settings{SyncInterval: 1, SegmentBytes: 200, IndexInterval: 3, MaxAppendBytes: 4, RetainAge: 50, RetainBytes: 60, TombstoneAge: 7, SegmentAge: 8}
	if got := set.WithDefaults(); got != set {
		t.Errorf("got %+v, want %+v", got, set)
	}
}

func TestSegmentsFollowRetention(t *testing.T) {
	for name, c := range map[string]struct {
		settings Settings
		bytes    int64
		age      time.Duration
	}{
		"an eighth of the bytes":  {Settings{RetainBytes: 8000}, 1000, 0},
		"never no bytes":          {Settings{RetainBytes: 7}, 1, 0},
		"never above the default": {Settings{RetainBytes: 1 << 40}, 256 << 20, 0},
		"a quarter of the age":    {Settings{RetainAge: time.Hour}, 256 << 20, 15 * time.Minute},
	} {
		if got := c.settings.WithDefaults(); got.SegmentBytes != c.bytes || got.SegmentAge != c.age {
			t.Errorf("%s: got %d bytes and %v, want %d and %v", name, got.SegmentBytes, got.SegmentAge, c.bytes, c.age)
		}
	}
}
