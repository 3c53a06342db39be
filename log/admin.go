package log

import (
	"fmt"
)

// EnsureTopic creates the topic, or makes cfg its whole Config: a field left
// zero goes back to its default. The change is durable on return.
//
// A name has 1 to 249 ASCII letters, digits, '.', '_' and '-', as in Kafka.
//
// A broker may hold only some of a topic's partitions. So for a topic that Kafka
// wrote, the first cfg.Partitions gives the count, and the missing partitions are
// created empty.
//
// A change of stored settings is logged as a warning, with the old and new values. To
// keep what an operator has set, use [Store.CreateTopic].
//
// A change of settings works on a full disk, so a lower RetainBytes can drain it.
func (s *Store) EnsureTopic(name string, cfg Config) (*Topic, error) {
	t, err := s.inner.Topics.Ensure(name, cfg.forStore())
	if err != nil {
		return nil, fmt.Errorf("topic %q: %w", name, err)
	}
	return s.topic(t), nil
}

// CreateTopic durably creates the topic with cfg, unless it exists. It returns an existing
// topic as it is, whatever its settings and partition count; [Topic.Config] tells them.
// Names are as for [Store.EnsureTopic]. Of concurrent calls, one creates the topic, and
// all get it.
func (s *Store) CreateTopic(name string, cfg Config) (*Topic, error) {
	t, err := s.inner.Topics.Create(name, cfg.forStore())
	if err != nil {
		return nil, fmt.Errorf("topic %q: %w", name, err)
	}
	return s.topic(t), nil
}

// DeleteTopic deletes the topic and all its records, durably. Calls on the
// [Topic] and its partitions return [ErrClosed] from then on, even if the
// deletion fails; calling DeleteTopic again then retries it. It works on a full
// disk.
func (s *Store) DeleteTopic(name string) error {
	err := s.inner.Topics.Delete(name)
	if err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	return nil
}
