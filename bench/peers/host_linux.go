package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

// sectorBytes syncs the file system that holds dir, and returns how much its block
// device has written, for any process and for the file system's own journal. It
// reports false if there is no such device.
func sectorBytes(dir string) (n int64, ok bool) {
	const sectorsWritten, sectorSize = 6, 512 // see the kernel's Documentation/block/stat.rst
	d := must(os.Open(dir))
	defer func() { check(d.Close()) }()
	var stat unix.Stat_t
	check(unix.Fstat(int(d.Fd()), &stat))
	check(unix.Syncfs(int(d.Fd())))
	counters, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil {
		return 0, false
	}
	must(fmt.Sscan(strings.Fields(string(counters))[sectorsWritten], &n))
	return n * sectorSize, true
}
