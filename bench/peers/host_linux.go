package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

// onDisk says why the traffic between dir and its device cannot be measured.
func onDisk(dir string) error {
	const tmpfsMagic = 0x01021994
	var fs syscall.Statfs_t
	if err := syscall.Statfs(dir, &fs); err != nil {
		return err
	}
	if fs.Type == tmpfsMagic {
		return errors.New("the directory is in memory; name one on a disk with -dir")
	}
	_, err := os.Stat("/proc/self/io")
	return err
}

// deviceBytes is how much this process has given the device to write. The
// kernel counts a page each time that it turns dirty.
func deviceBytes() (n int64) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/io"))), "\nwrite_bytes:")
	must(fmt.Sscan(rest, &n))
	return n
}

func cpuTime() time.Duration {
	var u syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}
