package catalog

import (
	"fmt"
	"maps"
	"slices"
)

// Disk is one of a store's directories. The main one has the zero ID, and the
// catalog does not list it.
type Disk struct {
	ID   ID     `json:"id"`
	Path string `json:"path"` // where it was last seen
}

// IsMain reports whether this is the directory that holds the catalog.
func (d Disk) IsMain() bool { return d.ID == ID{} }

// Disk returns the extra directory with that id.
func (c Catalog) Disk(id ID) (Disk, bool) {
	if i := slices.IndexFunc(c.Disks, func(d Disk) bool { return d.ID == id }); i >= 0 {
		return c.Disks[i], true
	}
	return Disk{ID: id}, false
}

// Remembers reports whether an extra directory was last seen at path.
func (c Catalog) Remembers(path string) bool {
	return slices.ContainsFunc(c.Disks, func(d Disk) bool { return d.Path == path })
}

// WithDisk returns the catalog with d in place of any entry with its id, and of
// any at its path that holds nothing.
func (c Catalog) WithDisk(d Disk) Catalog {
	c.Disks = append(slices.DeleteFunc(slices.Clone(c.Disks), func(old Disk) bool {
		return old.ID == d.ID || old.Path == d.Path && len(c.heldBy(old.ID)) == 0
	}), d)
	return c
}

// heldBy returns the directory names of an extra disk's partitions. Those being
// created or deleted count, since neither can be finished without the disk.
func (c Catalog) heldBy(disk ID) (names []string) {
	for _, t := range c.Topics() {
		for _, id := range slices.Sorted(maps.Keys(t.Placed)) {
			if t.Placed[id] == disk {
				names = append(names, DirName(t.Name, id))
			}
		}
	}
	return names
}

// Home returns the directory that holds a partition's own, in a store at root.
func (c Catalog) Home(root string, t Topic, id int) string {
	if disk, placed := t.Placed[id]; placed {
		d, _ := c.Disk(disk)
		return d.Path
	}
	return root
}

// Place returns the topic with each of those partitions on the disk given for it.
func (t Topic) Place(disks map[int]ID) Topic {
	placed := map[int]ID{}
	maps.Copy(placed, t.Placed)
	maps.Copy(placed, disks)
	maps.DeleteFunc(placed, func(id int, disk ID) bool { return disk == ID{} || !t.lists(id) })
	t.Placed = placed
	return t
}

func (c Catalog) checkDisks() error {
	listed := map[ID]bool{}
	for _, d := range c.Disks {
		if d.IsMain() || d.Path == "" || listed[d.ID] {
			return fmt.Errorf("the entry for the disk at %q makes no sense", d.Path)
		}
		listed[d.ID] = true
	}
	for _, t := range c.byName {
		if err := c.checkPlaced(t); err != nil {
			return err
		}
	}
	return nil
}

func (c Catalog) checkPlaced(t Topic) error {
	for id, disk := range t.Placed {
		if _, listed := c.Disk(disk); !listed || !t.lists(id) {
			return fmt.Errorf("%s is placed on disk %v, and one of them is not listed", DirName(t.Name, id), disk)
		}
	}
	return nil
}
