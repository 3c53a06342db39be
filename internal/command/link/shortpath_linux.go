package link

import (
	"errors"
	"fmt"
	"os"
)

// withShortPath calls use with another path to dir, which holds until it returns.
func withShortPath(dir string, use func(string) error) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(fmt.Sprintf("/proc/self/fd/%d", f.Fd())), f.Close())
}
