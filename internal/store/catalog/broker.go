package catalog

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/config"
)

// A broker adds a dot, a random id and one of these to the name of a partition that it is
// about to delete, or that its cluster does not know. It cuts a topic's name to make room.
const (
	deleteSuffix = "-delete"
	straySuffix  = "-stray"
)

// renamedDir is a partition's directory that a broker has renamed.
type renamedDir struct {
	name      string
	deleted   bool
	saved     time.Time // when its state file was
	isBrokers bool      // it has a topic id of Kafka's
}

// followBroker squares the catalog with what a broker has done to the topics that it lists.
// It changes no file, and comes to the same after a crash at any step of a takeover.
func (r *Root) followBroker() error {
	r.Strayed = map[sidefile.TopicPartition]string{}
	// The state log is no topic of any cluster.
	r.untouched = map[sidefile.TopicPartition]bool{{Topic: StateTopic}: true}
	renamed, err := r.renamedDirs()
	if err != nil {
		return err
	}
	r.findStrayed(renamed)
	defer r.noteStrayed()
	if len(r.KafkaFiles) == 0 {
		return nil
	}
	// One that is garbled is reported later.
	hosted, _ := sidefile.ReadCheckpoint(r.fsys, filepath.Join(r.Dirs[0].Path, sidefile.RecoveryCheckpoint))
	for tp := range renamed {
		delete(hosted, tp)
	}
	for _, t := range r.Catalog.Topics() {
		switch {
		case t.Name == StateTopic:
		case t.Deleting || len(t.Existing()) == 0:
			err = r.reviewUnfinished(t)
		default:
			err = r.reviewListed(t, hosted)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// renamedDirs finds the renamed directories of the listed topics, and of the state log. Of
// several for one partition, it takes the one that Furrow had last.
func (r *Root) renamedDirs() (map[sidefile.TopicPartition]renamedDir, error) {
	all := map[sidefile.TopicPartition]renamedDir{}
	for _, e := range r.Dirs[0].entries {
		dir := renamedDir{name: e.Name, deleted: strings.HasSuffix(e.Name, deleteSuffix)}
		topic, id, ok := ParseDirName(strings.TrimSuffix(e.Name, filepath.Ext(e.Name)))
		if !ok || !e.IsDir || !dir.deleted && !strings.HasSuffix(e.Name, straySuffix) {
			continue
		}
		path := filepath.Join(r.Dirs[0].Path, e.Name)
		found, err := inspect(r.fsys, path)
		if err != nil {
			return nil, err
		}
		if !dir.deleted && !found.isOurs {
			continue // an earlier topic of that name, which Furrow never had
		}
		if _, listed := r.Catalog.Find(topic); !listed && topic == StateTopic && id == 0 && found.state != nil {
			r.put(Topic{Name: topic, ID: found.topicID(), Partitions: 1, Gaps: true, Settings: config.Settings{Sync: config.SyncAlways}})
		}
		if found.state != nil {
			topic = r.Catalog.nameOf(found.topicID())
			info, _ := r.fsys.Stat(filepath.Join(path, sidefile.StateName)) // without a time, it counts as the oldest
			dir.saved = info.ModTime
		}
		dir.isBrokers, err = vfs.Exists(r.fsys, filepath.Join(path, sidefile.PartitionMetadata))
		if err != nil {
			return nil, err
		}
		tp := sidefile.TopicPartition{Topic: topic, Partition: id}
		if other, seen := all[tp]; !seen || dir.saved.After(other.saved) {
			all[tp] = dir
		}
	}
	return all, nil
}

// findStrayed claims the partitions that a broker has only set aside, unless it has put
// another in their place.
func (r *Root) findStrayed(renamed map[sidefile.TopicPartition]renamedDir) {
	for tp, dir := range renamed {
		t, _ := r.Catalog.Find(tp.Topic)
		name := DirName(tp.Topic, tp.Partition)
		wanted := !t.Deleting && slices.Contains(t.Existing(), tp.Partition) && t.Placed[tp.Partition] == ID{}
		if wanted && !r.Dirs[0].Has(name) && (!dir.deleted || tp.Topic == StateTopic) {
			// A broker sets a partition aside as it starts, so it has served only one that it knew.
			r.Strayed[tp], r.untouched[tp] = dir.name, !dir.isBrokers
		}
	}
}

func (r *Root) noteStrayed() {
	for tp, name := range r.Strayed {
		r.BrokerNotes = append(r.BrokerNotes,
			fmt.Sprintf("Kafka has renamed %s to %s, which a writable open or a repair undoes", DirName(tp.Topic, tp.Partition), name))
	}
	slices.Sort(r.BrokerNotes)
}

// reviewUnfinished gives up the creation or deletion of a topic that a broker has had
// since, and may have written to. The topic is then adopted.
func (r *Root) reviewUnfinished(t Topic) error {
	for _, id := range t.All() {
		found, err := inspect(r.fsys, filepath.Join(r.Dirs[0].Path, DirName(t.Name, id)))
		if err != nil {
			return err
		}
		if found.isLog && (t.Deleting || found.isBrokers) {
			r.drop(t, "Kafka has had topic %q since its creation or deletion was begun, so it is kept as Kafka has it")
			return nil
		}
	}
	return nil
}

// reviewListed finds the partitions that a broker has deleted, or made anew. One that is
// missing although the broker's checkpoint has it stays listed, as damage.
func (r *Root) reviewListed(t Topic, hosted sidefile.Checkpoint) error {
	var kept []int
	var inPlace, replaced bool
	for _, id := range t.Existing() {
		tp := sidefile.TopicPartition{Topic: t.Name, Partition: id}
		if _, strayed := r.Strayed[tp]; strayed || t.Placed[id] != (ID{}) {
			kept, inPlace = append(kept, id), inPlace || !strayed
			continue
		}
		path := filepath.Join(r.Dirs[0].Path, DirName(t.Name, id))
		there, err := vfs.Exists(r.fsys, path)
		if err != nil {
			return err
		}
		if _, isHosted := hosted[tp]; !there && !isHosted {
			continue
		}
		kept = append(kept, id)
		if inPlace {
			continue
		}
		inPlace, err = r.isOfTopic(path, t)
		if err != nil {
			return err
		}
		replaced = !inPlace
	}
	switch {
	case len(kept) == 0:
		r.drop(t, "Kafka has deleted topic %q")
	case replaced && !inPlace:
		r.drop(t, "Kafka has made topic %q anew")
	case len(kept) < len(t.Existing()):
		r.BrokerNotes = append(r.BrokerNotes, fmt.Sprintf("Kafka has taken away the partitions of topic %q other than %v", t.Name, kept))
		r.put(t.holding(kept).Place(nil))
	}
	return nil
}

// isOfTopic reports whether a directory may be the one that the catalog lists. A broker
// leaves Furrow's files alone, so a log without them is new. So is one with another
// topic's state, which an interrupted takeover has written.
func (r *Root) isOfTopic(path string, t Topic) (bool, error) {
	found, err := inspect(r.fsys, path)
	if found.state != nil {
		return found.topicID() == t.ID, err
	}
	return found.isOurs || !found.isLog, err
}

func (r *Root) drop(t Topic, format string) {
	r.Catalog.Remove(t.Name)
	r.Changed = true
	r.BrokerNotes = append(r.BrokerNotes, fmt.Sprintf(format, t.Name))
	maps.DeleteFunc(r.Strayed, func(tp sidefile.TopicPartition, _ string) bool { return tp.Topic == t.Name })
}

// DirName returns the name that a partition's directory has at present.
func (r *Root) DirName(topic string, id int) string {
	if name, ok := r.Strayed[sidefile.TopicPartition{Topic: topic, Partition: id}]; ok {
		return name
	}
	return DirName(topic, id)
}

func (r *Root) isStrayed(name string) bool {
	return strings.HasSuffix(name, straySuffix) && slices.Contains(slices.Collect(maps.Values(r.Strayed)), name)
}

// RestoreStrayed durably gives the strayed partitions their names back. The caller holds
// the store's lock.
func (r *Root) RestoreStrayed() error {
	main := r.Dirs[0].Path
	if len(r.Strayed) == 0 {
		return nil
	}
	for tp, name := range r.Strayed {
		path := filepath.Join(main, name)
		if err := r.forgetBrokersVisit(path); err != nil {
			return err
		}
		if err := r.fsys.Rename(path, filepath.Join(main, DirName(tp.Topic, tp.Partition))); err != nil {
			return err
		}
		delete(r.Strayed, tp)
	}
	return vfs.SyncDir(r.fsys, main)
}

// forgetBrokersVisit removes the list of epochs that a broker makes on loading any log, if
// the partition was never the broker's. It would make it pass for that.
func (r *Root) forgetBrokersVisit(path string) error {
	if hasID, err := vfs.Exists(r.fsys, filepath.Join(path, sidefile.PartitionMetadata)); hasID || err != nil {
		return err
	}
	if err := vfs.IgnoreMissing(r.fsys.Remove(filepath.Join(path, sidefile.EpochCheckpoint))); err != nil {
		return err
	}
	return vfs.SyncDir(r.fsys, path)
}
