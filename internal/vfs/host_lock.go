package vfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/furrow/furrow/log/logerr"
)

// Lock writes into the file who holds it, since the system does not tell.
func (host) Lock(name string) (io.Closer, error) {
	f, err := os.OpenFile(name, openFlags[Create], filePerm)
	if err != nil {
		return nil, classify(err)
	}
	held := &hostFile{File: f}
	if err := held.control("lock", lock); err != nil {
		defer CloseQuietly(f)
		if isLocked(err) {
			return nil, fmt.Errorf("%w: %s holds %s", logerr.ErrLocked, held.holder(), name)
		}
		return nil, err
	}
	machine, _ := os.Hostname()
	signature := fmt.Sprintf("process %d on %s, since %s,\n", os.Getpid(), machine, time.Now().UTC().Format(time.RFC3339))
	_ = WriteTail(held, []byte(signature), 0) // a full disk must still open
	return heldLock{held}, nil
}

// holder names who has the lock on f, as well as it can.
func (f *hostFile) holder() string {
	var pid int
	_ = f.control("test lock", func(fd uintptr) (err error) { _, pid, err = testLock(fd); return err })
	if pid > 0 { // a POSIX lock, such as a broker's
		return "process " + strconv.Itoa(pid)
	}
	text := make([]byte, 512)
	n, _ := f.ReadAt(text, 0)
	signature, whole := strings.CutSuffix(string(text[:n]), "\n")
	if !whole || !strings.HasPrefix(signature, "process ") || strings.ContainsFunc(signature, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return "another writer"
	}
	return signature
}

func (host) Locked(name string) (locked bool, err error) {
	f, err := os.Open(name)
	if err != nil {
		return false, IgnoreMissing(err)
	}
	defer CloseQuietly(f)
	err = (&hostFile{File: f}).control("test lock", func(fd uintptr) (err error) { locked, _, err = testLock(fd); return err })
	return locked, err
}

type heldLock struct{ file *hostFile }

// Close unlocks first, because a child process that is being started has a copy
// of the descriptor until it execs, and the lock would last as long.
func (l heldLock) Close() error {
	_ = l.file.Truncate(0) // the next holder overwrites the name anyway
	return errors.Join(l.file.control("unlock", unlock), l.file.Close())
}
