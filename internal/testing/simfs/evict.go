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
