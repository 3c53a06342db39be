//go:build !linux

package vfs

func (h host) Identify(name string) (FileID, int64, error) { return h.identifyByStat(name) }
