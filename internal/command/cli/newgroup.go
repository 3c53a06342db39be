package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/furrow/furrow/log"
)

// newGroupWarnings says what becomes of a topic that is retained until consumed, if
// a group that has never read it starts to.
func newGroupWarnings(store *log.Store, dir, topic, group string) ([]string, error) {
	t, err := store.Topic(topic)
	if err != nil || !t.Config().RetainUntilConsumed {
		return nil, err
	}
	groups, err := store.Groups()
	if err != nil {
		return nil, err
	}
	others := 0
	for _, g := range groups {
		lags, err := g.Lag()
		if err != nil && !errors.Is(err, log.ErrNotFound) {
			return nil, err
		}
		if !slices.ContainsFunc(lags, func(lag log.Lag) bool { return lag.Topic == topic }) {
			continue
		}
		if g.Name() == group {
			return nil, nil
		}
		others++
	}
	effect := "No other group reads it, so the records printed will be deleted."
	if others > 0 {
		effect = "From now on its records also wait for this group."
	}
	return []string{fmt.Sprintf("Group %s is new to %s, which is retained until consumed. %s 'furrow groups delete %s %[1]s' removes the group.",
		group, topic, effect, dir)}, nil
}
