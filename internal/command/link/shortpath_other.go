//go:build !linux

package link

import (
	"os"
	"path/filepath"
)

// withShortPath calls use with another path to dir, which holds until it returns.
func withShortPath(dir string, use func(string) error) error {
	temp, err := os.MkdirTemp("", "furrow")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }() // a link that stays does no harm
	short := filepath.Join(temp, "d")
	if err := os.Symlink(dir, short); err != nil {
		return err
	}
	return use(short)
}
