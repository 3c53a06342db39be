package catalog

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/furrow/furrow/log/logerr"
)

const (
	// MaxPartitions is how many partitions a topic may have.
	MaxPartitions = 10_000

	maxNameLength = 249

	// reservedPrefix starts the names of the store's own topics.
	reservedPrefix = "__furrow"

	// StateTopic holds a store's group offsets and transaction decisions.
	StateTopic = reservedPrefix + "_state"
)

// CheckName applies Kafka's rule for a topic's name.
func CheckName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	var why string
	switch {
	case name == "" || len(name) > maxNameLength:
		why = fmt.Sprintf("must have 1 to %d characters", maxNameLength)
	case name == "." || name == "..":
		why = "is the name of a directory"
	case strings.ContainsFunc(name, illegal):
		why = "may hold only ASCII letters, digits, '.', '_' and '-'"
	case strings.HasPrefix(name, reservedPrefix):
		why = "is reserved, as are all that start with " + reservedPrefix
	default:
		return nil
	}
	return fmt.Errorf("%w: topic name %q %s", logerr.ErrInvalid, name, why)
}

// checkStored is CheckName for a topic that is found, and may be the store's own.
func checkStored(name string) error {
	if name == StateTopic {
		return nil
	}
	return CheckName(name)
}

// CheckNew refuses a name that Kafka would take for another topic's, since its
// metrics do not tell '.' from '_'. On Windows it also refuses one whose directories
// would be taken for a device.
func (c Catalog) CheckNew(name string) error {
	if !filepath.IsLocal(DirName(name, 0)) {
		return fmt.Errorf("%w: topic name %q starts with the name of a device, which Windows reserves", logerr.ErrInvalid, name)
	}
	for _, other := range c.byFoldedName[fold(name)] {
		if other != name {
			return fmt.Errorf("%w: topic name %q differs from %q only in '.' and '_'", logerr.ErrInvalid, name, other)
		}
	}
	return nil
}

// DirName returns the name of a partition's directory.
func DirName(topic string, partition int) string { return topic + "-" + strconv.Itoa(partition) }

// ParseDirName undoes DirName.
func ParseDirName(name string) (topic string, partition int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	if dash < 0 {
		return "", 0, false
	}
	id, err := strconv.ParseUint(name[dash+1:], 10, 31)
	topic, partition = name[:dash], int(id)
	return topic, partition, err == nil && checkStored(topic) == nil && DirName(topic, partition) == name
}
