package catalog

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// Copy is a directory that looks like somebody's copy of a partition.
type Copy struct {
	Path   string
	Reason string // why it is taken for one, and what becomes of it
}

func (r *Root) noteCopy(path, why string) {
	r.Copies = append(r.Copies, Copy{path, "it is no part of the store and is left alone, because " + why})
}

// copyReason says why a log is a copy, or returns "" if it is a partition.
// All is every directory with a partition's name.
func (r *Root) copyReason(s partitionDir, found directory, all []partitionDir) string {
	t, _ := r.Catalog.Find(s.topic)
	switch {
	case t.expects(s):
		return ""
	case found.state != nil && int(found.state.Partition) != s.id:
		return fmt.Sprintf("its %s is that of a partition %d", sidefile.StateName, found.state.Partition)
	case found.topicID() != (ID{}) && found.topicID() != t.ID && r.Catalog.nameOf(found.topicID()) != "":
		return fmt.Sprintf("its %s is that of topic %q", sidefile.StateName, r.Catalog.nameOf(found.topicID()))
	case t.lists(s.id):
		return "" // it has moved to another disk
	case isStray(s.topic, s.id) && (len(r.KafkaFiles) == 0 || s.topic == StateTopic):
		return fmt.Sprintf("no topic of that name can have a partition %d", s.id)
	case found.state != nil:
		return ""
	case len(r.KafkaFiles) > 0 && !isStray(s.topic, s.id):
		return "" // a broker may have made it
	}
	if original, ok := r.originalOf(s, found.segments, all); ok {
		return fmt.Sprintf("it has no %s, and holds records of %s", sidefile.StateName, DirName(original.topic, original.id))
	}
	if len(r.KafkaFiles) == 0 && t.Partitions > 0 && !t.Guessed && !r.hasLaterPartition(s, all) {
		return fmt.Sprintf("it has no %s, and the topic's last partition is %d", sidefile.StateName, t.Partitions-1)
	}
	return ""
}

// isStray reports whether Furrow never makes such a partition. Its number is more
// likely a date.
func isStray(topic string, id int) bool {
	return id >= MaxPartitions || topic == StateTopic && id != 0
}

// maySkip reports whether a directory that cannot be read, such as root's copy,
// need not keep the store from opening.
func (r *Root) maySkip(s partitionDir, cause error) bool {
	t, listed := r.Catalog.Find(s.topic)
	if !errors.Is(cause, fs.ErrPermission) || t.lists(s.id) || len(r.KafkaFiles) > 0 {
		return false
	}
	return isStray(s.topic, s.id) || !listed && r.Dirs[0].Has(FileName)
}

// hasLaterPartition reports whether the topic really has a higher partition than s,
// and so must have had that one too.
func (r *Root) hasLaterPartition(s partitionDir, all []partitionDir) bool {
	return slices.ContainsFunc(all, func(other partitionDir) bool {
		if other.topic != s.topic || other.id <= s.id || isStray(other.topic, other.id) {
			return false
		}
		found, err := inspect(r.fsys, other.path())
		return err == nil && found.state != nil && int(found.state.Partition) == other.id
	})
}

// originalOf looks for a partition that s is named after, and in which one of the
// newest segments of s begins with the same batch.
func (r *Root) originalOf(s partitionDir, segments []string, all []partitionDir) (partitionDir, bool) {
	const maxCompared = 2 // the newest may be empty
	for _, other := range all {
		t, _ := r.Catalog.Find(other.topic)
		established := t.lists(other.id) || isStray(s.topic, s.id) && !isStray(other.topic, other.id)
		if !established || !strings.Contains(s.topic, other.topic) {
			continue
		}
		for _, name := range segments[max(len(segments)-maxCompared, 0):] {
			if r.beginAlike(filepath.Join(other.path(), name), filepath.Join(s.path(), name)) {
				return other, true
			}
		}
	}
	return partitionDir{}, false
}

// beginAlike compares the headers, checksums included, of two segments' first batches.
func (r *Root) beginAlike(a, b string) bool {
	first, err := vfs.ReadFile(r.fsys, a, batch.HeaderSize)
	if err != nil || len(first) < batch.HeaderSize || bytes.Equal(first, make([]byte, batch.HeaderSize)) {
		return false
	}
	second, err := vfs.ReadFile(r.fsys, b, batch.HeaderSize)
	return err == nil && bytes.Equal(first, second)
}

// noteIfCopy looks into a directory whose name is no partition's, such as
// orders-0.bak. What cannot be read there shows nothing.
func (r *Root) noteIfCopy(dir, name string) {
	if strings.HasSuffix(name, deleteSuffix) || r.isStrayed(name) {
		return
	}
	path := filepath.Join(dir, name)
	isLog, _ := vfs.Exists(r.fsys, filepath.Join(path, sidefile.StateName))
	if !isLog && !isBrokers(name) && r.Catalog.hasNamesake(name) {
		entries, _ := r.fsys.List(path)
		isLog = slices.ContainsFunc(entries, func(e vfs.Entry) bool { return strings.HasSuffix(e.Name, segment.Log) })
	}
	if isLog {
		r.noteCopy(path, "its name is not a partition's")
	}
}

// isBrokers reports whether Kafka gives that name to a partition on its way in or out.
func isBrokers(name string) bool {
	return strings.HasSuffix(name, deleteSuffix) || strings.HasSuffix(name, "-future") || strings.HasSuffix(name, straySuffix)
}

// Strays returns the listed partitions that are copies which an earlier version has
// adopted. The others are then all of the topic's, numbered from 0.
func (t Topic) Strays() []int {
	if t.Partitions > 0 && t.Name != StateTopic {
		return nil
	}
	ids := t.Existing()
	n := slices.IndexFunc(ids, func(id int) bool { return isStray(t.Name, id) })
	if n < 1 || ids[n-1] != n-1 {
		return nil
	}
	return ids[n:]
}

// reviewStrays keeps each stray for as long as its directory is there, since it may
// have taken appends, and takes its removal for the word that it is not wanted.
func (r *Root) reviewStrays() {
	for _, t := range r.Catalog.Topics() {
		var removed []int
		for _, id := range t.Strays() {
			home, there := r.found(t.Placed[id])
			if !there || t.Deleting {
				continue
			}
			why := "it was adopted as a partition, and may have taken appends since; move it out of the store once they are read"
			if !home.Has(DirName(t.Name, id)) {
				why, removed = "it was adopted as a partition and has been removed, so the topic goes on without it", append(removed, id)
			}
			r.Copies = append(r.Copies, Copy{filepath.Join(home.Path, DirName(t.Name, id)), why})
		}
		if len(removed) > 0 {
			kept := slices.DeleteFunc(slices.Clone(t.Existing()), func(id int) bool { return slices.Contains(removed, id) })
			r.put(t.holding(kept).Place(nil))
		}
	}
}

// separateDuplicateIDs gives an id of its own to a renamed copy that an earlier version has
// adopted as a topic. While two share one, a group's progress in either is taken
// back to the end of the other, and deleting one forgets the progress in both.
func (r *Root) separateDuplicateIDs() {
	byID := map[ID][]Topic{}
	for _, t := range r.Catalog.Topics() {
		if t.ID != (ID{}) {
			byID[t.ID] = append(byID[t.ID], t)
		}
	}
	for _, twins := range byID {
		slices.SortStableFunc(twins, func(a, b Topic) int {
			return cmp.Or(cmp.Compare(a.copyRank(), b.copyRank()), cmp.Compare(len(a.Name), len(b.Name)))
		})
		for _, t := range twins[1:] {
			// The id is derived, so that read-only stores agree with the writer.
			sum := sha256.Sum256([]byte(t.ID.String() + t.Name))
			t.ID = ID(sum[:len(t.ID)])
			r.put(t)
		}
	}
}

// copyRank is higher for a topic that is more likely a copy.
func (t Topic) copyRank() int {
	switch {
	case t.Name == StateTopic:
		return 0
	case t.Partitions > 0 && !t.Guessed:
		return 1
	default:
		return 2
	}
}
