package store

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"

	"github.com/furrow/furrow/internal/engine/config"
)

// SettingsChanged is the message of the warning that a topic's stored settings have been replaced.
const SettingsChanged = "EnsureTopic has changed the topic's stored settings"

// warnOfChanges names each setting that differs, as log.Config does.
func warnOfChanges(logger *slog.Logger, topic string, from, to config.Settings) {
	if from == to {
		return
	}
	attrs := []any{"topic", topic}
	before, after := reflect.ValueOf(from), reflect.ValueOf(to)
	for i := range before.NumField() {
		if !before.Field(i).Equal(after.Field(i)) {
			attrs = append(attrs, before.Type().Field(i).Name, fmt.Sprintf("%v -> %v", before.Field(i), after.Field(i)))
		}
	}
	logger.Warn(SettingsChanged, attrs...)
}

// warnOfMovedKeys is for a topic that is about to get the partitions of grown.
func warnOfMovedKeys(logger *slog.Logger, t *Topic, grown Config) {
	old := t.Layout().Partitions
	hasRecords := slices.ContainsFunc(old, func(p *Partition) bool { return p.writable.Start() < p.writable.End() })
	if grown.KeyIndex && hasRecords && grown.Partitions > len(old) {
		logger.Warn("partitions were added to a topic with KeyIndex: Latest and AppendIfLatest take a key that has moved for a new one",
			"topic", t.Name, "from", len(old), "to", grown.Partitions)
	}
}
