package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/furrow/furrow/log"
)

// findTopic is Store.Topic with an error that says what the store has instead.
func findTopic(store *log.Store, dir, name string) (*log.Topic, error) {
	topic, err := store.Topic(name)
	if errors.Is(err, log.ErrNotFound) {
		return nil, noTopic(dir, name, namesOf(store.Topics()))
	}
	return topic, err
}

func noTopic(dir, name string, others []string) error {
	if len(others) == 0 {
		return fmt.Errorf("no topic %q in %s, which has none (DIR is the directory that holds %s-0)", name, dir, name)
	}
	return fmt.Errorf("no topic %q in %s, which has %s", name, dir, shortList(others))
}

// findTopics returns the topics named, or all if none is.
func findTopics(store *log.Store, dir string, names []string) ([]*log.Topic, error) {
	if len(names) == 0 {
		return store.Topics(), nil
	}
	var topics []*log.Topic
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		topic, err := findTopic(store, dir, name)
		if err != nil {
			return nil, err
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

// findGroups returns the stored groups that are named, or all if none is.
func findGroups(store *log.Store, dir string, names ...string) ([]*log.Group, error) {
	groups, err := store.Groups()
	if err != nil || len(names) == 0 {
		return groups, err
	}
	stored := namesOf(groups)
	for _, name := range names {
		if len(stored) == 0 {
			return nil, fmt.Errorf("no group %q in %s, which has none", name, dir)
		} else if !slices.Contains(stored, name) {
			return nil, fmt.Errorf("no group %q in %s, which has %s", name, dir, shortList(stored))
		}
	}
	return slices.DeleteFunc(groups, func(g *log.Group) bool { return !slices.Contains(names, g.Name()) }), nil
}

// findPartitions returns the one of a topic's partitions that --partition names, or all.
func findPartitions(store *log.Store, dir, name string, only numberFlag) ([]*log.Partition, error) {
	topic, err := findTopic(store, dir, name)
	if err != nil {
		return nil, err
	}
	return choosePartitions(name, topic.Partitions(), (*log.Partition).ID, only)
}

func choosePartitions[P any](topic string, all []P, id func(P) int, only numberFlag) ([]P, error) {
	if !only.given {
		return all, nil
	}
	var ids []string
	for _, p := range all {
		if int64(id(p)) == only.value {
			return []P{p}, nil
		}
		ids = append(ids, strconv.Itoa(id(p)))
	}
	if len(ids) == 1 {
		return nil, fmt.Errorf("no partition %d in topic %q: its only partition is number %s", only.value, topic, ids[0])
	}
	return nil, fmt.Errorf("no partition %d in topic %q: its partitions are numbered %s", only.value, topic, shortList(ids))
}

// requireOnePartition refuses a flag's offset for several partitions at once.
func requireOnePartition(flag string, offset int64, topic string, partitions int) error {
	if partitions > 1 {
		return usageError{fmt.Errorf("--%s %d needs --partition: topic %q has %d partitions, each with its own offsets", flag, offset, topic, partitions)}
	}
	return nil
}

// lastEnd returns the offset after a partition's last batch. Bounds stops short of
// that at an open transaction.
func lastEnd(p *log.Partition) int64 {
	return p.NewReader(log.Newest, log.ReadOptions{Uncommitted: true}).Offset()
}

func namesOf[T interface{ Name() string }](items []T) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.Name()
	}
	return names
}

func shortList(items []string) string {
	const shown = 20
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
