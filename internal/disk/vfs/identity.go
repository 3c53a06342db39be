package vfs

// FileID tells a file or directory from any other that has had its name. It does
// not change when the file is written to or renamed. A field that the system does
// not supply is 0.
type FileID struct {
	Device, Inode uint64

	// Created is in Unix nanoseconds. It is needed because ext4 and XFS give a
	// deleted file's inode number to the next new one.
	Created int64
}

func (h host) identifyByStat(name string) (FileID, int64, error) {
	info, err := h.Stat(name)
	return FileID{Inode: info.Inode}, info.Size, err
}
