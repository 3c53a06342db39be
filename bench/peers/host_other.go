//go:build !linux

package main

import (
	"errors"
	"time"
)

var errNotLinux = errors.New("it can be measured only on Linux")

func onDisk(string) error    { return errNotLinux }
func deviceBytes() int64     { panic(errNotLinux) }
func cpuTime() time.Duration { panic(errNotLinux) }

func sectorBytes(string) (int64, bool) { return 0, false }
