package crashtest

import (
	"fmt"

	"github.com/furrow/furrow/internal/testing/simfs"
)

// mounted is the disk that a history is on now.
type mounted struct {
	disk    *simfs.Disk
	dir     string // of the store
	unmount func()
}

// use leaves the present disk, if any, for another.
func (m *mounted) use(disk *simfs.Disk) {
	if m.unmount != nil {
		m.unmount()
	}
	var mountPoint string
	mountPoint, m.unmount = disk.Mount()
	m.disk, m.dir = disk, storePath(mountPoint)
}

func (m *mounted) checkHandles() error {
	if n := m.disk.Handles(); n > 0 {
		return fmt.Errorf("%d handles are left open", n)
	}
	return nil
}
