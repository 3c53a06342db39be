package topics

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/segment/batch"
)

// The names of the settings that depend on others.
const (
	cleanupPolicy    = "cleanup.policy"
	retentionMs      = "retention.ms"
	retentionBytes   = "retention.bytes"
	maxCompactionLag = "max.compaction.lag.ms"
	flushMs          = "flush.ms"
	flushMessages    = "flush.messages"
)

// never is how Kafka says "no limit" in the settings that do not take -1.
const never = math.MaxInt64

// setting is one of Kafka's topic settings, in terms of the store's.
type setting struct {
	name  string
	kind  kmsg.ConfigType
	get   func(*config.Settings) string
	set   func(s *config.Settings, value string) error
	reset func(s, defaults *config.Settings)
}

// settings are in the order in which they are applied.
var settings = []setting{
	{cleanupPolicy, kmsg.ConfigTypeList, getPolicy, setPolicy, func(s, defaults *config.Settings) { s.Compact = defaults.Compact }},
	{"compression.type", kmsg.ConfigTypeString, getCodec, setCodec, func(s, defaults *config.Settings) { s.Compression = defaults.Compression }},
	duration("delete.retention.ms", 0, func(s *config.Settings) *time.Duration { return &s.TombstoneAge }),
	{flushMs, kmsg.ConfigTypeLong, getFlushMs, setFlushMs, resetSync},
	{flushMessages, kmsg.ConfigTypeLong, getFlushMessages, setFlushMessages, resetSync},
	size("index.interval.bytes", math.MaxInt32, func(s *config.Settings) *int { return &s.IndexInterval }),
	duration(maxCompactionLag, never, func(s *config.Settings) *time.Duration { return &s.MaxCompactionLag }),
	size("max.message.bytes", batch.MaxSize, func(s *config.Settings) *int { return &s.MaxAppendBytes }),
	size(retentionBytes, never, func(s *config.Settings) *int64 { return &s.RetainBytes }),
	duration(retentionMs, -1, func(s *config.Settings) *time.Duration { return &s.RetainAge }),
	size("segment.bytes", math.MaxInt32, func(s *config.Settings) *int64 { return &s.SegmentBytes }),
	duration("segment.ms", never, func(s *config.Settings) *time.Duration { return &s.SegmentAge }),
}

// fixed are the settings in which the store has no choice. A client may give the one value.
var fixed = []entry{
	readOnly("message.timestamp.type", kmsg.ConfigTypeString, "CreateTime"),
	readOnly("message.timestamp.after.max.ms", kmsg.ConfigTypeLong, format(never)),
	readOnly("message.timestamp.before.max.ms", kmsg.ConfigTypeLong, format(never)),
	readOnly("message.timestamp.difference.max.ms", kmsg.ConfigTypeLong, format(never)),
	readOnly("min.cleanable.dirty.ratio", kmsg.ConfigTypeDouble, "0.5"),
	readOnly("min.compaction.lag.ms", kmsg.ConfigTypeLong, "0"),
	readOnly("min.insync.replicas", kmsg.ConfigTypeInt, "1"),
	readOnly("local.retention.bytes", kmsg.ConfigTypeLong, "-2"),
	readOnly("local.retention.ms", kmsg.ConfigTypeLong, "-2"),
	readOnly("remote.storage.enable", kmsg.ConfigTypeBoolean, "false"),
}

// moot are the settings that tune replication or Kafka's own files. No value of theirs changes
// which records a client finds here, so any is accepted, and none is kept.
var moot = []string{
	"file.delete.delay.ms", "follower.replication.throttled.replicas", "leader.replication.throttled.replicas",
	"message.downconversion.enable", "preallocate", "segment.index.bytes", "segment.jitter.ms", "unclean.leader.election.enable",
}

func format(n int64) string { return strconv.FormatInt(n, 10) }

// formatDuration returns whole milliseconds, and never 0, which has a meaning of its own.
func formatDuration(d time.Duration) string { return format(max(d.Milliseconds(), 1)) }

func parse(value string, lowest, highest int64) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < lowest || n > highest {
		return 0, fmt.Errorf("it must be a whole number from %d to %d", lowest, highest)
	}
	return n, nil
}

// milliseconds takes 0 for 1, since the store's zero is its default, and what is too long for a century.
func milliseconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(max(n, 1), century.Milliseconds())) * time.Millisecond
}

// duration is a setting in milliseconds. Kafka's value for no limit is none, which is 0 if the store always has one.
func duration(name string, none int64, field func(*config.Settings) *time.Duration) setting {
	get := func(s *config.Settings) string {
		if *field(s) == 0 {
			return format(none)
		}
		return formatDuration(*field(s))
	}
	set := func(s *config.Settings, value string) error {
		n, err := parse(value, min(none, 0), never)
		*field(s) = milliseconds(n)
		if none != 0 && (n == none || n == never) {
			*field(s) = 0
		}
		return err
	}
	return setting{name, kmsg.ConfigTypeLong, get, set, func(s, defaults *config.Settings) { *field(s) = *field(defaults) }}
}

// size is a setting in bytes. If it can be as high as never, -1 is no limit.
func size[N int | int64](name string, highest int64, field func(*config.Settings) *N) setting {
	kind, lowest := kmsg.ConfigTypeInt, int64(0)
	if highest == never {
		kind, lowest = kmsg.ConfigTypeLong, -1
	}
	get := func(s *config.Settings) string {
		if *field(s) == 0 {
			return "-1"
		}
		return format(int64(*field(s)))
	}
	set := func(s *config.Settings, value string) error {
		n, err := parse(value, lowest, highest)
		*field(s) = N(max(n, 1))
		if n < 0 {
			*field(s) = 0
		}
		return err
	}
	return setting{name, kind, get, set, func(s, defaults *config.Settings) { *field(s) = *field(defaults) }}
}

func getPolicy(s *config.Settings) string {
	switch {
	case !s.Compact:
		return "delete"
	case s.RetainAge > 0 || s.RetainBytes > 0:
		return "compact,delete"
	default:
		return "compact"
	}
}

// setPolicy leaves it to reconcile what the lack of "delete" means.
func setPolicy(s *config.Settings, value string) error {
	policies := splitList(value)
	if len(policies) == 0 || slices.ContainsFunc(policies, func(p string) bool { return p != "compact" && p != "delete" }) {
		return errors.New("it must be delete, compact or both")
	}
	s.Compact = slices.Contains(policies, "compact")
	return nil
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

func getCodec(s *config.Settings) string {
	if s.Compression == batch.Uncompressed {
		return "producer"
	}
	return s.Compression.String()
}

func setCodec(s *config.Settings, value string) error {
	if value == "producer" || value == "uncompressed" {
		value = batch.Uncompressed.String()
	}
	if s.Compression.UnmarshalText([]byte(value)) != nil {
		return errors.New("it must be producer, uncompressed, gzip, snappy, lz4 or zstd")
	}
	return nil
}

func getFlushMs(s *config.Settings) string {
	if s.Sync == config.SyncPeriodic {
		return formatDuration(s.WithDefaults().SyncInterval)
	}
	return format(never)
}

func setFlushMs(s *config.Settings, value string) error {
	n, err := parse(value, 0, never)
	switch {
	case n == 0:
		s.Sync = config.SyncAlways
	case n < never:
		s.Sync, s.SyncInterval = config.SyncPeriodic, milliseconds(n)
	case s.Sync == config.SyncPeriodic:
		s.Sync = config.SyncManual
	}
	return err
}

func getFlushMessages(s *config.Settings) string {
	if s.Sync == config.SyncAlways {
		return "1"
	}
	return format(never)
}

// setFlushMessages leaves it to reconcile what never means for a topic that syncs always.
func setFlushMessages(s *config.Settings, value string) error {
	switch value {
	case "1":
		s.Sync = config.SyncAlways
	case format(never):
	default:
		return fmt.Errorf("the store does not sync by count: give 1 to sync every append, or %s to sync by time", flushMs)
	}
	return nil
}

func resetSync(s, defaults *config.Settings) {
	s.Sync, s.SyncInterval = defaults.Sync, defaults.SyncInterval
}
