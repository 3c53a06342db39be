package store

import (
	"fmt"

	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// CreateNew is Create, except that a topic that exists is an ErrConflict. A dry run only checks.
func (r *Registry) CreateNew(name string, cfg Config, dryRun bool) error {
	_, err := r.define(name, cfg, func(s *topicSet, name string, cfg Config) error {
		switch {
		case s.topics[name] != nil:
			return fmt.Errorf("%w: topic %q exists", logerr.ErrConflict, name)
		case dryRun:
			return s.catalog.CheckNew(name)
		default:
			return s.ensure(name, cfg)
		}
	})
	return err
}

// Configure durably gives a topic the settings that change makes of its present ones, with no
// other change in between. It never creates a topic. A dry run only checks.
func (r *Registry) Configure(name string, dryRun bool, change func(config.Settings) (config.Settings, error)) error {
	return r.change(func(s *topicSet) error {
		t := s.topics[name]
		if t == nil || name == catalog.StateTopic {
			return fmt.Errorf("topic %q: %w", name, logerr.ErrNotFound)
		}
		settings, err := change(t.Layout().Config.Settings)
		if err != nil {
			return err
		}
		cfg := Config{Settings: settings}
		if err := cfg.Validate(); err != nil || dryRun {
			return err
		}
		return s.ensure(name, cfg)
	})
}

// CountPartitions returns how many the topics have, without the state log.
func (r *Registry) CountPartitions() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, t := range r.set.topics {
		if name != catalog.StateTopic {
			n += len(t.Layout().Partitions)
		}
	}
	return n
}
