package sidefile

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// The files that Kafka keeps in the root of a log directory.
const (
	RecoveryCheckpoint = "recovery-point-offset-checkpoint"
	StartCheckpoint    = "log-start-offset-checkpoint"
	CleanShutdown      = ".kafka_cleanshutdown"
)

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int
}

// Checkpoint is one of Kafka's lists of an offset for each partition.
type Checkpoint map[TopicPartition]int64

// ReadCheckpoint returns nil if the file is missing.
func ReadCheckpoint(fsys vfs.FS, path string) (Checkpoint, error) {
	data, err := vfs.ReadText(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	c, err := ParseCheckpoint(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// ParseCheckpoint reads the lines of a checkpoint: a version, a count, and the
// entries. Kafka leaves the file empty until it has something to say.
func ParseCheckpoint(data []byte) (Checkpoint, error) {
	c, number, count := Checkpoint{}, 0, 0
	for line := range strings.Lines(string(data)) {
		number++
		line = strings.TrimSpace(line)
		ok := true
		switch {
		case number == 1:
			found, err := strconv.Atoi(line)
			ok = err == nil
			if found != 0 {
				return nil, fmt.Errorf("%w: checkpoint version %d", logerr.ErrFormat, found)
			}
		case number == 2:
			var err error
			count, err = strconv.Atoi(line)
			ok = err == nil
		case line != "":
			ok = c.add(strings.Fields(line))
		}
		if !ok {
			return nil, &vfs.MalformedError{Reason: fmt.Sprintf("line %d of the checkpoint is malformed", number)}
		}
	}
	if len(c) != count {
		return nil, &vfs.MalformedError{Reason: fmt.Sprintf("the checkpoint has %d entries and should have %d", len(c), count)}
	}
	return c, nil
}

// Marshal returns the checkpoint as it is stored.
func (c Checkpoint) Marshal() []byte {
	lines := make([]string, 0, len(c))
	for tp, offset := range c {
		lines = append(lines, fmt.Sprintf("%s %d %d\n", tp.Topic, tp.Partition, offset))
	}
	slices.Sort(lines)
	return fmt.Appendf(nil, "0\n%d\n%s", len(lines), strings.Join(lines, ""))
}

func (c Checkpoint) add(fields []string) bool {
	if len(fields) != 3 {
		return false
	}
	partition, partitionErr := strconv.ParseUint(fields[1], 10, 31)
	offset, offsetErr := strconv.ParseUint(fields[2], 10, 63)
	tp := TopicPartition{fields[0], int(partition)}
	_, repeated := c[tp] // there is no telling which offset is meant
	c[tp] = int64(offset)
	return partitionErr == nil && offsetErr == nil && !repeated
}
