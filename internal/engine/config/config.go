// Package config holds a topic's settings, as the catalog stores them and the engine
// uses them. Their documentation is log.Config's.
package config

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/segment/batch"
)

// SyncMode says when appends reach the disk.
type SyncMode string

// The modes.
const (
	SyncAlways   SyncMode = "always"
	SyncPeriodic SyncMode = "periodic"
	SyncManual   SyncMode = "manual"
)

// Settings are a topic's settings. A zero stands for the default.
type Settings struct {
	Sync           SyncMode      `json:"sync"`
	SyncInterval   time.Duration `json:"syncIntervalNanos,omitempty"`
	SegmentBytes   int64         `json:"segmentBytes,omitempty"`
	IndexInterval  int           `json:"indexInterval,omitempty"`
	MaxAppendBytes int           `json:"maxAppendBytes,omitempty"`
	Compression    batch.Codec   `json:"compression,omitempty"`
	RetainAge      time.Duration `json:"retainAgeNanos,omitempty"`
	RetainBytes    int64         `json:"retainBytes,omitempty"`
	Compact        bool          `json:"compact,omitempty"`
	TombstoneAge   time.Duration `json:"tombstoneAgeNanos,omitempty"`
	SegmentAge     time.Duration `json:"segmentAgeNanos,omitempty"`
	KeyIndex       bool          `json:"keyIndex,omitempty"`

	RetainUntilConsumed bool `json:"retainUntilConsumed,omitempty"`
	NeverDrop           bool `json:"neverDrop,omitempty"`

	MaxCompactionLag time.Duration `json:"maxCompactionLagNanos,omitempty"`
	Repack           batch.Codec   `json:"repack,omitempty"`
}

// WithDefaults returns s with the defaults in place of its zeros, where those do not
// stand for no limit.
func (s Settings) WithDefaults() Settings {
	segmentBytes := int64(256 << 20)
	if s.RetainBytes > 0 {
		segmentBytes = min(segmentBytes, max(s.RetainBytes/8, 1))
	}
	s.SyncInterval = cmp.Or(s.SyncInterval, time.Second)
	s.SegmentBytes = cmp.Or(s.SegmentBytes, segmentBytes)
	s.SegmentAge = cmp.Or(s.SegmentAge, s.RetainAge/4)
	s.TombstoneAge = cmp.Or(s.TombstoneAge, 24*time.Hour)
	s.IndexInterval = cmp.Or(s.IndexInterval, 4096)
	s.MaxAppendBytes = cmp.Or(s.MaxAppendBytes, 16<<20)
	return s
}

// Current is the settings that a partition has now. It is safe for concurrent use.
type Current struct{ settings atomic.Pointer[Settings] }

// Set changes them.
func (c *Current) Set(s Settings) { c.settings.Store(new(s.WithDefaults())) }

// Get returns them, with the defaults filled in. The caller must not change them.
func (c *Current) Get() *Settings { return c.settings.Load() }
