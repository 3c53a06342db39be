package catalog

import (
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// RaiseFormat durably raises the format of the catalog in a store's root, and changes
// nothing else that it says.
func RaiseFormat(fsys vfs.FS, root string, replace func(path string, data []byte) error) error {
	c, _, err := Load(fsys, root)
	if err != nil {
		return err
	}
	data, err := c.Marshal()
	if err != nil {
		return err
	}
	return replace(filepath.Join(root, FileName), data)
}

// RaiseFormatInPlace is RaiseFormat for a disk without room for a second copy. It overwrites
// one digit, which no crash can tear and the checksum does not cover. It reports false if
// the file has been edited so that the digit is not found.
func RaiseFormatInPlace(fsys vfs.FS, root string) (bool, error) {
	const searched = 4 << 10
	path := filepath.Join(root, FileName)
	data, err := vfs.ReadFile(fsys, path, searched)
	match := regexp.MustCompile(`"format"\s*:\s*(\d)\b`).FindSubmatchIndex(data)
	if err != nil || match == nil {
		return false, err
	}
	err = vfs.With(fsys, path, vfs.Write, func(f vfs.File) error {
		if _, err := f.WriteAt([]byte(strconv.Itoa(format)), int64(match[2])); err != nil {
			return err
		}
		return f.Sync()
	})
	return err == nil, err
}
