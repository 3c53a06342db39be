package store

import (
	"errors"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

func TestEnsuredEntry(t *testing.T) {
	type entry = catalog.Topic
	known, guessed := entry{Name: "t", Partitions: 2}, entry{Name: "t", Partitions: 2, Guessed: true}
	partial := entry{Name: "t", Held: []int{1, 3}}
	compact := config.Settings{Compact: true}
	for name, c := range map[string]struct {
		old  entry
		cfg  Config
		want entry
		err  error
	}{
		"a new topic has one partition": {want: entry{Name: "t", Partitions: 1, Creating: true}},
		"zero keeps the count":          {old: guessed, want: guessed},
		"a guess is confirmed":          {old: guessed, cfg: Config{Partitions: 2}, want: known},
		"a guess is raised":             {old: guessed, cfg: Config{Partitions: 3}, want: entry{Name: "t", Partitions: 3, Held: []int{0, 1}, Creating: true}},
		"a known count stays":           {old: known, cfg: Config{Partitions: 3}, err: logerr.ErrConflict},
		"a count is given":              {old: partial, cfg: Config{Partitions: 4}, want: entry{Name: "t", Partitions: 4, Held: []int{1, 3}, Creating: true}},
		"a count leaves one out":        {old: partial, cfg: Config{Partitions: 3}, err: logerr.ErrConflict},
		"compaction allows gaps":        {old: known, cfg: Config{Settings: compact}, want: entry{Name: "t", Partitions: 2, Gaps: true, Settings: compact}},
		"gaps outlast compaction":       {old: entry{Name: "t", Partitions: 2, Gaps: true, Settings: compact}, want: entry{Name: "t", Partitions: 2, Gaps: true}},
	} {
		got, err := ensuredEntry(c.old, "t", c.cfg, false)
		if isNew := c.old.Name == ""; isNew == (got.ID == catalog.ID{}) {
			t.Errorf("%s: the id is %v", name, got.ID)
		}
		got.ID = catalog.ID{}
		if !errors.Is(err, c.err) || err == nil && !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v; want %+v, %v", name, got, err, c.want, c.err)
		}
	}
}

func TestKeepsCount(t *testing.T) {
	withStray := catalog.Topic{Held: []int{0, 1, 20240101}}
	for name, c := range map[string]struct {
		entry       catalog.Topic
		open, asked int
		want        bool
	}{
		"zero":                             {catalog.Topic{Partitions: 2}, 2, 0, true},
		"another count":                    {catalog.Topic{Partitions: 2}, 2, 3, false},
		"the old count, during a growth":   {growing(catalog.Topic{Partitions: 2}, 4), 2, 2, true},
		"the new count, during a growth":   {growing(catalog.Topic{Partitions: 2}, 4), 2, 4, false},
		"the count without adopted copies": {withStray, 0, 2, true},
		"the count with them":              {withStray, 0, 3, false},
	} {
		if got := keepsCount(c.entry, c.open, c.asked); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestStandalone(t *testing.T) {
	type entry = catalog.Topic
	for name, c := range map[string]struct{ entry, want entry }{
		"disks are dropped":      {entry{Partitions: 2, Placed: map[int]catalog.ID{1: {1}}}, entry{Partitions: 2}},
		"a growth is undone":     {growing(entry{Partitions: 2}, 4), entry{Partitions: 2}},
		"an unknown count stays": {growing(entry{Held: []int{1}}, 4), entry{Held: []int{1}}},
	} {
		if got := standalone(c.entry); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestNextEpoch(t *testing.T) {
	for _, c := range []struct {
		partitions []int64
		want       int32
	}{{nil, 0}, {[]int64{3, 7, -1}, 8}, {[]int64{math.MaxInt32}, math.MaxInt32}} {
		var topic surveyed
		for _, epoch := range c.partitions {
			plan := new(recovery.Plan)
			plan.Epoch = epoch
			topic.plans = append(topic.plans, plan)
		}
		if got := nextEpoch(&catalog.Root{Dirs: []catalog.Dir{{}}}, []surveyed{topic}); got != c.want {
			t.Errorf("after %v: got %d, want %d", c.partitions, got, c.want)
		}
	}
}

func TestExtraDirs(t *testing.T) {
	base := t.TempDir()
	main, other := filepath.Join(base, "main"), filepath.Join(base, "main2")
	for name, c := range map[string]struct {
		named, want []string
		err         error
	}{
		"repeats are dropped": {named: []string{other, main, other}, want: []string{other}},
		"inside the main one": {named: []string{filepath.Join(main, "x")}, err: logerr.ErrInvalid},
		"around the main one": {named: []string{base}, err: logerr.ErrInvalid},
		"empty":               {named: []string{""}, err: logerr.ErrInvalid},
	} {
		got, err := extraDirs(main, c.named)
		if !errors.Is(err, c.err) || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAStoredConfigIsValidated(t *testing.T) {
	for settings, want := range map[config.Settings]error{
		{Sync: config.SyncManual}: nil,
		{}:                        logerr.ErrCorrupt,
		{Sync: "never"}:           logerr.ErrCorrupt,
		{Sync: config.SyncAlways, RetainBytes: -1}:       logerr.ErrCorrupt,
		{Sync: config.SyncAlways, SegmentBytes: 1 << 31}: logerr.ErrCorrupt,
	} {
		if _, err := configOf(catalog.Topic{Name: "t", Partitions: 1, Settings: settings}); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", settings, err, want)
		}
	}
}

func TestAHandleKeepsItsFirstValue(t *testing.T) {
	var h Handle
	create := func() *int { return new(int) }
	first := Public(&h, create)
	allocs := testing.AllocsPerRun(10, func() {
		if Public(&h, create) != first {
			t.Error("the value has changed")
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}
