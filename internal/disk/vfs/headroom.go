package vfs

// Headroom returns how much free space the file system of dir wants in order to do
// small things: XFS creates no file without some hundred kilobytes, and btrfs takes
// new blocks for every change. It is 0 on a small disk, and on a simulated one.
func Headroom(dir string) int64 {
	if For(dir) != Host {
		return 0
	}
	return headroom(dir)
}
