//go:build unix

package link

import "os"

func makePrivateDir(path string) error { return os.Mkdir(path, 0o700) }
