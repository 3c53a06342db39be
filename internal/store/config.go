package store

import (
	"fmt"
	"math"

	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Config is a topic's partition count and settings, as log.Config describes them.
type Config struct {
	Partitions int
	config.Settings
}

// stateConfig is that of the topic for group offsets and transaction decisions.
// The keeper bounds it with snapshots, so it needs neither retention nor compaction.
var stateConfig = Config{Partitions: 1, Settings: config.Settings{Sync: config.SyncAlways, MaxAppendBytes: batch.MaxSize}}

// Validate returns why no topic can have c, if that is so.
func (c Config) Validate() error {
	for _, field := range []struct {
		name       string
		value, max int64
		over       error
	}{
		{"Partitions", int64(c.Partitions), catalog.MaxPartitions, logerr.ErrTooLarge},
		{"SyncInterval", int64(c.SyncInterval), math.MaxInt64, nil},
		{"SegmentBytes", c.SegmentBytes, math.MaxInt32, logerr.ErrTooLarge},
		{"Compression", int64(c.Compression), int64(batch.Zstd), logerr.ErrInvalid},
		{"RetainAge", int64(c.RetainAge), math.MaxInt64, nil},
		{"TombstoneAge", int64(c.TombstoneAge), math.MaxInt64, nil},
		{"MaxCompactionLag", int64(c.MaxCompactionLag), math.MaxInt64, nil},
		{"Repack", int64(c.Repack), int64(batch.Zstd), logerr.ErrInvalid},
		{"SegmentAge", int64(c.SegmentAge), math.MaxInt64, nil},
		{"RetainBytes", c.RetainBytes, math.MaxInt64, nil},
		{"IndexInterval", int64(c.IndexInterval), math.MaxInt32, logerr.ErrTooLarge},
		{"MaxAppendBytes", int64(c.MaxAppendBytes), batch.MaxSize, logerr.ErrTooLarge},
	} {
		if field.value < 0 {
			return fmt.Errorf("%w: %s is negative", logerr.ErrInvalid, field.name)
		}
		if field.value > field.max {
			return limitError{fmt.Sprintf("%s is %d, and may be at most %d", field.name, field.value, field.max), field.over}
		}
	}
	if c.MaxCompactionLag > 0 && !c.Compact {
		return fmt.Errorf("%w: MaxCompactionLag needs Compact", logerr.ErrInvalid)
	}
	if c.Sync != config.SyncAlways && c.Sync != config.SyncPeriodic && c.Sync != config.SyncManual {
		return fmt.Errorf("%w: Sync is %q, and not always, periodic or manual", logerr.ErrInvalid, c.Sync)
	}
	return nil
}

// limitError is a setting over its limit. That makes it invalid, whatever else.
type limitError struct {
	text string
	kind error
}

func (e limitError) Error() string { return fmt.Sprintf("%v: %s", e.kind, e.text) }

func (e limitError) Unwrap() []error { return []error{e.kind, logerr.ErrInvalid} }

// configOf returns the Config that a catalog entry records.
func configOf(t catalog.Topic) (Config, error) {
	if t.Name == catalog.StateTopic {
		return stateConfig, nil
	}
	c := Config{t.Partitions, t.Settings}
	if err := c.Validate(); err != nil {
		return Config{}, fmt.Errorf("%w: topic %q in %s: %s", logerr.ErrCorrupt, t.Name, catalog.FileName, err.Error())
	}
	return c, nil
}
