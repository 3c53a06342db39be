package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/furrow/furrow/log"
)

// openWritable opens the store in dir, and creates it if need be.
func openWritable(dir string, stderr io.Writer) (*log.Store, error) {
	return log.Open(dir, log.Options{Logger: warningsTo(stderr)})
}

// openReadOnly opens the store in dir without locking or changing it.
func openReadOnly(dir string, stderr io.Writer) (*log.Store, error) {
	if err := requireDir(dir); err != nil {
		return nil, err
	}
	return log.Open(dir, log.Options{ReadOnly: true, Logger: warningsTo(stderr)})
}

func requireDir(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no store at %s: the directory does not exist", dir)
	}
	return nil
}

// warningsTo shows what the library has to report, such as a tail cut by recovery.
func warningsTo(stderr io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// findTopic is Store.Topic with an error that says what the store has instead.
func findTopic(store *log.Store, dir, name string) (*log.Topic, error) {
	topic, err := store.Topic(name)
	if !errors.Is(err, log.ErrNotFound) {
		return topic, err
	}
	var names []string
	for _, t := range store.Topics() {
		names = append(names, t.Name())
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no topic %q in %s, which has none (DIR is the directory that holds %s-0)", name, dir, name)
	}
	return nil, fmt.Errorf("no topic %q in %s, which has %s", name, dir, shortList(names))
}

// findPartition is Topic.Partition with an error that says what the topic has instead.
func findPartition(topic *log.Topic, id int) (*log.Partition, error) {
	var ids []string
	for _, p := range topic.Partitions() {
		if p.ID() == id {
			return p, nil
		}
		ids = append(ids, strconv.Itoa(p.ID()))
	}
	if len(ids) == 1 {
		return nil, fmt.Errorf("no partition %d in topic %q: its only partition is number %s", id, topic.Name(), ids[0])
	}
	return nil, fmt.Errorf("no partition %d in topic %q: its partitions are numbered %s", id, topic.Name(), shortList(ids))
}

func shortList(items []string) string {
	const shown = 20
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
