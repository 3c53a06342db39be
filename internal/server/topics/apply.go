package topics

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/server/access"
)

// change is what a client asks of one setting.
type change struct {
	name  string
	op    kmsg.IncrementalAlterConfigOp
	value *string
}

// entry is a setting as a client sees it.
type entry = kmsg.DescribeConfigsResponseResourceConfig

func readOnly(name string, kind kmsg.ConfigType, value string) entry {
	return entry{Name: name, Value: &value, ReadOnly: true, IsDefault: true, Source: kmsg.ConfigSourceDefaultConfig, ConfigType: kind}
}

// describe returns the settings that are in effect, by Kafka's names.
func describe(s, defaults config.Settings) (entries []entry) {
	effective := s.WithDefaults()
	for _, one := range settings {
		e := entry{Name: one.name, Value: new(one.get(&effective)), Source: kmsg.ConfigSourceDynamicTopicConfig, ConfigType: one.kind}
		if one.get(&s) == one.get(&defaults) {
			e.IsDefault, e.Source = true, kmsg.ConfigSourceDefaultConfig
		}
		entries = append(entries, e)
	}
	return append(entries, fixed...)
}

// resetAll returns s with the defaults in all settings that Kafka has a name for.
func resetAll(s, defaults config.Settings) config.Settings {
	for _, one := range settings {
		one.reset(&s, &defaults)
	}
	return s
}

// apply returns s with the changes, whose order does not matter.
func apply(s, defaults config.Settings, changes []change) (config.Settings, error) {
	given, deleted, err := resolve(&s, changes)
	if err != nil {
		return s, err
	}
	policy := getPolicy(&s)
	for _, one := range settings {
		if deleted[one.name] {
			one.reset(&s, &defaults)
		}
	}
	if deleted[cleanupPolicy] {
		policy = getPolicy(&defaults)
	}
	for _, one := range settings {
		value, ok := given[one.name]
		if !ok {
			continue
		}
		if err := one.set(&s, value); err != nil {
			return s, access.Refuse(kerr.InvalidConfig, "%s is %q: %v", one.name, value, err)
		}
	}
	if value, ok := given[cleanupPolicy]; ok {
		policy = value
	}
	return reconcile(s, policy, given)
}

// resolve checks the names, and returns the values that the changes give and the names that they delete.
func resolve(s *config.Settings, changes []change) (given map[string]string, deleted map[string]bool, err error) {
	given, deleted = map[string]string{}, map[string]bool{}
	for _, c := range changes {
		_, repeated := given[c.name]
		value := ""
		if c.value != nil {
			value = strings.TrimSpace(*c.value)
		}
		switch {
		case !isKnown(c.name):
			err = access.Refuse(kerr.InvalidConfig, "%q is not a setting that topics have here", c.name)
		case repeated || deleted[c.name]:
			err = access.Refuse(kerr.InvalidRequest, "%s is given more than once", c.name)
		case c.op == kmsg.IncrementalAlterConfigOpDelete:
			deleted[c.name] = true
		case c.value == nil:
			err = access.Refuse(kerr.InvalidConfig, "%s has no value", c.name)
		case c.op == kmsg.IncrementalAlterConfigOpSet:
			given[c.name], err = value, checkFixed(c.name, value)
		default:
			given[c.name], err = editPolicy(getPolicy(s), c)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return given, deleted, nil
}

func isKnown(name string) bool {
	return slices.Contains(moot, name) ||
		slices.ContainsFunc(settings, func(s setting) bool { return s.name == name }) ||
		slices.ContainsFunc(fixed, func(e entry) bool { return e.Name == name })
}

func checkFixed(name, value string) error {
	for _, e := range fixed {
		if e.Name == name && !strings.EqualFold(value, *e.Value) {
			return access.Refuse(kerr.InvalidConfig, "%s is %q, and can only be %s here", name, value, *e.Value)
		}
	}
	return nil
}

// editPolicy appends to the one setting that is a list, or subtracts from it.
func editPolicy(policy string, c change) (string, error) {
	items, edits := splitList(policy), splitList(*c.value)
	switch {
	case c.op != kmsg.IncrementalAlterConfigOpAppend && c.op != kmsg.IncrementalAlterConfigOpSubtract:
		return "", access.Refuse(kerr.InvalidRequest, "%s has the unknown operation %d", c.name, c.op)
	case c.name != cleanupPolicy:
		return "", access.Refuse(kerr.InvalidConfig, "%s is not a list that can be appended to or subtracted from", c.name)
	case c.op == kmsg.IncrementalAlterConfigOpAppend:
		items = append(items, edits...)
	default:
		items = slices.DeleteFunc(items, func(item string) bool { return slices.Contains(edits, item) })
	}
	return strings.Join(items, ","), nil
}

// reconcile applies the rules between settings. Kafka keeps a setting that the policy makes idle, and
// the store has no place for one. So an old one is dropped, and a new one refused.
func reconcile(s config.Settings, policy string, given map[string]string) (config.Settings, error) {
	isNew := func(name string, set bool) bool { return set && given[name] != "" }
	if !slices.Contains(splitList(policy), "delete") {
		if isNew(retentionMs, s.RetainAge > 0) || isNew(retentionBytes, s.RetainBytes > 0) {
			return s, access.Refuse(kerr.InvalidConfig, "%s and %s do nothing while %s is %q: leave them out, or give %[3]s=compact,delete with them",
				retentionMs, retentionBytes, cleanupPolicy, policy)
		}
		s.RetainAge, s.RetainBytes = 0, 0
	}
	if !s.Compact {
		if isNew(maxCompactionLag, s.MaxCompactionLag > 0) {
			return s, access.Refuse(kerr.InvalidConfig, "%s needs a %s with compact", maxCompactionLag, cleanupPolicy)
		}
		s.MaxCompactionLag = 0
	}
	if s.Sync == config.SyncAlways && given[flushMessages] == format(never) {
		switch given[flushMs] {
		case "":
			s.Sync = config.SyncPeriodic
		case format(never):
			s.Sync = config.SyncManual
		}
	}
	return s, nil
}
