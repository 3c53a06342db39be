//go:build !linux

package vfs

func (h host) Identify(name string) (FileID, error) { return h.identifyByStat(name) }
