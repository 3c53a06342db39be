//go:build !linux

package vfs

func headroom(string) int64 { return 1 << 20 }
