package consumer

import (
	"fmt"
	"slices"

	"github.com/furrow/furrow/log"
)

// checkOptions refuses options that do not suit the member's topics, and warns of
// workers that these cannot keep busy.
func (m *Member) checkOptions(opts Options) error {
	if m.subscribes(opts.DeadLetter) {
		return fmt.Errorf("consumer options: %w: the member consumes its own dead-letter topic %q", log.ErrInvalid, opts.DeadLetter.Name())
	}
	for name := range opts.Weights {
		if !slices.ContainsFunc(m.topics, func(t *log.Topic) bool { return t.Name() == name }) {
			return fmt.Errorf("consumer options: %w: Weights names the topic %q, which the member does not consume", log.ErrInvalid, name)
		}
	}
	partitions := 0
	for _, t := range m.topics {
		partitions += len(t.Partitions())
	}
	if opts.Order == ByPartition && opts.Workers > max(partitions, 1) {
		m.warnOfWorkers.Do(func() {
			m.store.Options().Logger.Warn("more workers than can run at once, as each partition is handled in order; set Options.Order to ByKey or Unordered",
				"group", m.coordinator.group.Name(), "workers", opts.Workers, "partitions", partitions)
		})
	}
	return nil
}
