package store

import (
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/store/placement"
	"github.com/furrow/furrow/segment"
)

// place returns the entry with a disk for each of its partitions, but for the
// existing ones, which are in order and have theirs.
func (s *topicSet) place(entry catalog.Topic, existing []int) (catalog.Topic, error) {
	ids := slices.DeleteFunc(entry.All(), func(id int) bool {
		_, ok := slices.BinarySearch(existing, id)
		return ok
	})
	if err := s.disks.checkVacant(entry.Name, ids); err != nil {
		return entry, err
	}
	candidates := s.disks.candidates()
	if len(candidates) == 1 || entry.Name == catalog.StateTopic { // which stays with the reserve
		return entry, nil
	}
	disks := make([]placement.Disk, len(candidates))
	for i, d := range candidates {
		var err error
		disks[i], err = s.measure(d)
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

// measure measures a disk's free space and its partitions.
func (s *topicSet) measure(d catalog.Disk) (found placement.Disk, err error) {
	if !d.IsMain() {
		// A disk may have been unmounted by force since Open.
		if _, err := s.env.FS.Stat(filepath.Join(d.Path, catalog.MarkerName)); err != nil {
			return found, err
		}
	}
	for _, t := range s.topics {
		entry, _ := s.catalog.Find(t.Name)
		for _, p := range t.Layout().Partitions {
			if entry.Placed[p.ID] != d.ID {
				continue
			}
			var held placement.Partition
			_, held.AppendedBytes = p.writable.Writer.CountAppends()
			if limit := entry.Settings.RetainBytes; limit > 0 {
				size, err := logBytes(s.env.FS, s.partitionPath(entry, p.ID))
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
