package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// setting is a field of log.Config, under the name of its flag.
type setting struct {
	name, usage string
	kind        string   // stands for the value in help; "bool" takes none
	words       []string // that completion offers
	parse       func(cfg *log.Config, text string) error
	spell       func(cfg log.Config) string // as parse reads it
}

// settings has all but the partition count, which cannot simply be set.
var settings = []setting{
	choiceSetting("sync", "when appends reach the disk: always, periodic or manual",
		func(c *log.Config) *log.SyncMode { return &c.Sync }, syncModes...),
	ageSetting("sync-interval", "how long periodic leaves a record unsynced", "default",
		func(c *log.Config) *time.Duration { return &c.SyncInterval }),
	choiceSetting("compression", "of new batches: none, gzip, snappy, lz4 or zstd",
		func(c *log.Config) *log.Codec { return &c.Compression }, codecs...),
	choiceSetting("repack", "rewrite full segments as larger batches: none, gzip, snappy, lz4 or zstd",
		func(c *log.Config) *log.Codec { return &c.Repack }, codecs...),
	ageSetting("retain-age", "remove segments whose records arrived this long ago", "unlimited",
		func(c *log.Config) *time.Duration { return &c.RetainAge }),
	sizeSetting("retain-bytes", "remove a partition's oldest segments beyond this size", "unlimited", math.MaxInt64,
		func(c *log.Config) *int64 { return &c.RetainBytes }),
	switchSetting("retain-until-consumed", "remove records that every group has finished",
		func(c *log.Config) *bool { return &c.RetainUntilConsumed }),
	switchSetting("never-drop", "keep the topic's records when a full store drops its oldest",
		func(c *log.Config) *bool { return &c.NeverDrop }),
	switchSetting("compact", "keep only the newest record of each key",
		func(c *log.Config) *bool { return &c.Compact }),
	ageSetting("tombstone-age", "how long compaction keeps a key's deletion", "default",
		func(c *log.Config) *time.Duration { return &c.TombstoneAge }),
	ageSetting("max-compaction-lag", "how long a replaced or deleted value may stay on disk", "unlimited",
		func(c *log.Config) *time.Duration { return &c.MaxCompactionLag }),
	sizeSetting("segment-bytes", "start a new segment file at this size", "default", math.MaxInt32,
		func(c *log.Config) *int64 { return &c.SegmentBytes }),
	ageSetting("segment-age", "start a new segment file at this age", "default",
		func(c *log.Config) *time.Duration { return &c.SegmentAge }),
	switchSetting("key-index", "keep an index of keys on disk",
		func(c *log.Config) *bool { return &c.KeyIndex }),
	sizeSetting("index-interval", "bytes of log between index entries", "default", math.MaxInt32,
		func(c *log.Config) *int { return &c.IndexInterval }),
	sizeSetting("max-append-bytes", "limit on one append, and so on one record", "default", batch.MaxSize,
		func(c *log.Config) *int { return &c.MaxAppendBytes }),
}

var (
	syncModes = []log.SyncMode{log.SyncAlways, log.SyncPeriodic, log.SyncManual}
	codecs    = []log.Codec{log.Uncompressed, log.Gzip, log.Snappy, log.LZ4, log.Zstd}
)

func spellings[T fmt.Stringer](values []T) (words []string) {
	for _, v := range values {
		words = append(words, v.String())
	}
	return words
}

func choiceSetting[T fmt.Stringer](name, usage string, field func(*log.Config) *T, values ...T) setting {
	words := spellings(values)
	parse := func(cfg *log.Config, text string) error {
		err := (&wordFlag{words: words}).Set(text)
		if err == nil {
			*field(cfg) = values[slices.Index(words, text)]
		}
		return err
	}
	return setting{name, usage, "NAME", words, parse, func(cfg log.Config) string { return (*field(&cfg)).String() }}
}

func switchSetting(name, usage string, field func(*log.Config) *bool) setting {
	parse := func(cfg *log.Config, text string) (err error) {
		*field(cfg), err = strconv.ParseBool(text)
		if err != nil {
			return errors.New("want true or false")
		}
		return nil
	}
	return setting{name, usage, "bool", []string{"true", "false"}, parse, func(cfg log.Config) string { return strconv.FormatBool(*field(&cfg)) }}
}

func sizeSetting[T int | int64](name, usage, zero string, maxValue int64, field func(*log.Config) *T) setting {
	return quantitySetting(setting{name: name, usage: usage, kind: "SIZE"}, zero, field, func(text string) (T, error) {
		size := sizeFlag{minValue: 1, maxValue: maxValue}
		err := size.Set(text)
		return T(size.value), err
	}, func(n T) string { return exactSize(int64(n)) })
}

func ageSetting(name, usage, zero string, field func(*log.Config) *time.Duration) setting {
	return quantitySetting(setting{name: name, usage: usage, kind: "AGE"}, zero, field, func(text string) (time.Duration, error) {
		var age ageFlag
		err := age.Set(text)
		return time.Duration(age), err
	}, exactAge)
}

// quantitySetting has a word for the field's zero. The figure 0 is refused, since
// one reader takes it for nothing and another for no limit.
func quantitySetting[T ~int | ~int64](s setting, zero string, field func(*log.Config) *T, parse func(string) (T, error), spell func(T) string) setting {
	s.words = []string{zero}
	s.parse = func(cfg *log.Config, text string) (err error) {
		if text == zero || text == "default" {
			*field(cfg) = 0
			return nil
		}
		*field(cfg), err = parse(text)
		if err != nil {
			return fmt.Errorf("%w; or the word %s", err, zero)
		}
		return nil
	}
	s.spell = func(cfg log.Config) string {
		if *field(&cfg) == 0 {
			return zero
		}
		return spell(*field(&cfg))
	}
	return s
}

// settingFlag is a setting on a command line.
type settingFlag struct {
	setting
	text string // empty if not given
}

func (f *settingFlag) Set(text string) error {
	f.text = text
	return f.parse(new(log.Config), text)
}

func (f *settingFlag) String() string    { return f.text }
func (f *settingFlag) Type() string      { return f.kind }
func (f *settingFlag) choices() []string { return f.words }

// configFlags are a topic's settings on a command line.
type configFlags struct {
	partitions numberFlag
	settings   []*settingFlag
}

// register adds --partitions, and the settings named, or all if none is.
func (f *configFlags) register(cmd *cobra.Command, partitionsUsage string, names ...string) {
	f.partitions = numberFlag{minValue: 1, maxValue: catalog.MaxPartitions}
	cmd.Flags().Var(&f.partitions, "partitions", partitionsUsage)
	for _, s := range settings {
		if len(names) == 0 || slices.Contains(names, s.name) {
			value := &settingFlag{setting: s}
			f.settings = append(f.settings, value)
			if flag := cmd.Flags().VarPF(value, s.name, "", s.usage); s.kind == "bool" {
				flag.NoOptDefVal = "true"
			}
		}
	}
}

func (f *configFlags) anyGiven() bool {
	return f.partitions.given || slices.ContainsFunc(f.settings, func(s *settingFlag) bool { return s.text != "" })
}

// applyTo returns cfg with the settings that flags name.
func (f *configFlags) applyTo(cfg log.Config) log.Config {
	if f.partitions.given {
		cfg.Partitions = int(f.partitions.value)
	}
	for _, s := range f.settings {
		if s.text != "" {
			_ = s.parse(&cfg, s.text) // Set has tried it
		}
	}
	return cfg
}

// jsonSettings are as they were given, so 0 stands for the default.
type jsonSettings struct {
	Sync                string        `json:"sync"`
	SyncInterval        time.Duration `json:"sync_interval_ns"`
	Compression         string        `json:"compression"`
	RetainAge           time.Duration `json:"retain_age_ns"`
	RetainBytes         int64         `json:"retain_bytes"`
	RetainUntilConsumed bool          `json:"retain_until_consumed"`
	NeverDrop           bool          `json:"never_drop"`
	Compact             bool          `json:"compact"`
	TombstoneAge        time.Duration `json:"tombstone_age_ns"`
	SegmentBytes        int64         `json:"segment_bytes"`
	SegmentAge          time.Duration `json:"segment_age_ns"`
	KeyIndex            bool          `json:"key_index"`
	IndexInterval       int           `json:"index_interval"`
	MaxAppendBytes      int           `json:"max_append_bytes"`
	MaxCompactionLag    time.Duration `json:"max_compaction_lag_ns"`
	Repack              string        `json:"repack"`
}

func settingsOf(c log.Config) jsonSettings {
	return jsonSettings{
		c.Sync.String(), c.SyncInterval, c.Compression.String(), c.RetainAge, c.RetainBytes, c.RetainUntilConsumed, c.NeverDrop,
		c.Compact, c.TombstoneAge, c.SegmentBytes, c.SegmentAge, c.KeyIndex, c.IndexInterval, c.MaxAppendBytes,
		c.MaxCompactionLag, c.Repack.String(),
	}
}
