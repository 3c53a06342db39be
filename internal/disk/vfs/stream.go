package vfs

import (
	"fmt"
	"io"
)

// Stream calls write with a writer that goes on from off in f, and that the kernel
// can copy to if f is the host's. Nothing else may use f meanwhile.
func Stream(f File, off int64, write func(io.Writer) error) error {
	host, ok := f.(*hostFile)
	if !ok {
		return write(io.NewOffsetWriter(f, off))
	}
	if _, err := host.Seek(off, io.SeekStart); err != nil {
		return err
	}
	return classify(write(host.File))
}

// Stamp returns a text that changes when the file is written to or replaced.
func (i Info) Stamp() string { return fmt.Sprintf("%d:%d:%d", i.Inode, i.Size, i.ModTime.UnixNano()) }
