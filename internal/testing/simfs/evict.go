package simfs

import (
	"bytes"
	"errors"
)

// Evict is for vfs.Evict. From then on the file reads as the medium has it.
func (f *file) Evict() error {
	return f.use(Read, func(n *node, fault error) error {
		if len(n.writes)+len(n.mappings) > 0 {
			return errors.New("some pages are still in use")
		}
		if fault == nil {
			n.data = bytes.Clone(n.stored)
		}
		return fault
	})
}

// FailWriteBack loses a file's unsynced bytes, as a write-back does that fails while no
// descriptor is there to be told, once the kernel has dropped the file from its cache.
func (d *Disk) FailWriteBack(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, _, n := d.find(path)
	d.absorb(n)
	n.stored = resized(n.stored, int64(len(n.data)))
	n.data, n.writes = bytes.Clone(n.stored), nil
}
