package store

import (
	"path/filepath"
	"slices"
	"time"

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
	s.usage.expire()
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
		s.usage.add(candidates[d].ID, entry.Settings.RetainBytes)
	}
	return entry.Place(chosen), nil
}

// measure measures a disk's free space and its partitions.
func (s *topicSet) measure(d catalog.Disk) (found placement.Disk, err error) {
	if !d.IsMain() {
		// A disk may have been unmounted by force, or replaced, since Open.
		marker := filepath.Join(d.Path, catalog.MarkerName)
		if _, err := s.env.FS.Stat(marker); err != nil {
			return found, err
		}
		if err := s.disks.anchors.check(marker); err != nil {
			return found, err
		}
	}
	usage, known := s.usage.byDisk[d.ID]
	if !known {
		usage, err = s.usageOf(d.ID)
		if err != nil {
			return found, err
		}
		s.usage.byDisk[d.ID] = usage
	}
	found.Usage = usage
	found.FreeBytes, err = s.env.FS.Free(d.Path)
	return found, err
}

// usageOf looks at all of a disk's partitions.
func (s *topicSet) usageOf(disk catalog.ID) (usage placement.Usage, err error) {
	for _, t := range s.topics {
		entry, _ := s.catalog.Find(t.Name)
		for _, p := range t.Layout().Partitions {
			if entry.Placed[p.ID] != disk {
				continue
			}
			var growth int64
			if limit := entry.Settings.RetainBytes; limit > 0 {
				size, err := logBytes(s.env.FS, s.partitionPath(entry, p.ID))
				if err != nil {
					return usage, err
				}
				growth = max(limit-size, 0)
			}
			_, appended := p.writable.Writer.CountAppends()
			usage.Add(appended, growth)
		}
	}
	return usage, nil
}

// diskUsage is what the disks held when they were last measured, and what has been placed
// on them since. It is not safe for concurrent use.
type diskUsage struct {
	byDisk   map[catalog.ID]placement.Usage
	measured time.Time
	changes  int // partitions placed or deleted since
}

// expire forgets the figures, unless they are recent and of so many partitions that
// measuring those for each new one would cost more than creating it.
func (u *diskUsage) expire() {
	const (
		few    = 64
		maxAge = time.Minute
	)
	partitions := 0
	for _, usage := range u.byDisk {
		partitions += usage.Partitions
	}
	if partitions <= few || u.changes > partitions/8 || time.Since(u.measured) > maxAge {
		*u = diskUsage{byDisk: map[catalog.ID]placement.Usage{}, measured: time.Now()}
	}
}

func (u *diskUsage) add(disk catalog.ID, retainBytes int64) {
	u.changes++
	if usage, known := u.byDisk[disk]; known {
		usage.Add(0, retainBytes)
		u.byDisk[disk] = usage
	}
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
