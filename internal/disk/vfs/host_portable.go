//go:build !linux

package vfs

import "errors"

func reservesSpace(string) bool { return false }

// Sync is F_FULLFSYNC on macOS and FlushFileBuffers on Windows.
func (f *hostFile) Sync() error { return classify(f.File.Sync()) }

func (*hostFile) Allocate(_, _ int64) error { return errors.ErrUnsupported }
