package log

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/store/placement"
	"github.com/furrow/furrow/segment"
)

// place returns the entry with a disk for each of its partitions, but for the
// settled ones, which are in order and have theirs.
func (s *Store) place(entry catalog.Topic, settled []int) (catalog.Topic, error) {
	ids := slices.DeleteFunc(entry.All(), func(id int) bool {
		_, ok := slices.BinarySearch(settled, id)
		return ok
	})
	if err := s.checkVacant(entry.Name, ids); err != nil {
		return entry, err
	}
	candidates := s.candidates()
	if len(candidates) == 1 || entry.Name == catalog.StateTopic { // which stays with the reserve
		return entry, nil
	}
	disks := make([]placement.Disk, len(candidates))
	for i, d := range candidates {
		var err error
		disks[i], err = s.weigh(d)
		if err != nil {
			s.env.Logger.Warn("passing over a disk for new partitions", "disk", d.Path, "error", err)
			disks[i].FreeBytes = 0
		}
	}
	chosen := map[int]catalog.ID{}
	for i, d := range placement.Place(disks, len(ids), entry.Settings.RetainBytes) {
		chosen[ids[i]] = candidates[d].ID
	}
	return entry.Place(chosen), nil
}

// checkVacant refuses to take over a directory that is not the topic's, or to
// make its twin on another disk. On a file system that ignores case it may be
// another topic's.
func (s *Store) checkVacant(topic string, ids []int) error {
	for _, dir := range s.directories() {
		for _, id := range ids {
			path := filepath.Join(dir, catalog.DirName(topic, id))
			if entries, err := s.env.FS.List(path); len(entries) > 0 {
				return fmt.Errorf("%w: %s is in the way", ErrConflict, path)
			} else if vfs.IgnoreMissing(err) != nil {
				return err
			}
		}
	}
	return nil
}

// candidates returns the directories that take new partitions, the main one first.
func (s *Store) candidates() []catalog.Disk {
	all := []catalog.Disk{{Path: s.dir}}
	for _, d := range s.disks {
		if !d.unmarked && slices.Contains(s.options.Dirs, d.Path) {
			all = append(all, d.Disk)
		}
	}
	return all
}

// weigh measures a disk's free space and its partitions.
func (s *Store) weigh(d catalog.Disk) (found placement.Disk, err error) {
	if !d.IsMain() {
		// A disk may have been unmounted by force since Open.
		if _, err := s.env.FS.Stat(filepath.Join(d.Path, catalog.MarkerName)); err != nil {
			return found, err
		}
	}
	for _, t := range s.topics {
		entry, _ := s.catalog.Find(t.name)
		for _, p := range t.shape.Load().partitions {
			if entry.Placed[p.id] != d.ID {
				continue
			}
			held := placement.Partition{AppendedBytes: p.engine.Appended()}
			if limit := entry.Settings.RetainBytes; limit > 0 {
				size, err := logBytes(s.env.FS, s.partitionPath(entry, p.id))
				if err != nil {
					return found, err
				}
				held.GrowthBytes = max(limit-size, 0)
			}
			found.Partitions = append(found.Partitions, held)
		}
	}
	found.FreeBytes, err = s.env.FS.Free(d.Path)
	return found, err
}

// logBytes estimates the size of the log in a partition's directory.
func logBytes(fsys vfs.FS, dir string) (total int64, err error) {
	files, err := fsys.List(dir)
	for _, f := range files {
		if _, suffix, _ := segment.ParseName(f.Name); suffix == segment.Log {
			info, _ := fsys.Stat(filepath.Join(dir, f.Name)) // it may just have been deleted
			total += info.Size
		}
	}
	return total, vfs.IgnoreMissing(err)
}
