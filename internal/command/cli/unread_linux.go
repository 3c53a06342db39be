package cli

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// unreadBytes returns how many are in w, if that is a pipe, even once its reader has gone.
func unreadBytes(w io.Writer) int64 {
	f, ok := w.(*os.File)
	if !ok {
		return 0
	}
	if info, err := f.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return 0
	}
	n, _ := unix.IoctlGetUint32(int(f.Fd()), unix.TIOCINQ) // every pipe answers it
	return int64(n)
}
