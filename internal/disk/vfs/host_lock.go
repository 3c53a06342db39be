package vfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/furrow/furrow/log/logerr"
)

// Lock locks the file, which is the lock that a Kafka broker knows, and then its
// directory, which nobody can take for stale and remove.
func (h host) Lock(name string) (io.Closer, error) {
	dir := filepath.Dir(name)
	// Looking first keeps a call that is refused from creating the file.
	locked, err := directoryLocked(dir)
	if err != nil {
		return nil, err
	}
	if locked {
		return nil, refusal(name)
	}
	file, err := lockFile(name, h.perm)
	if err != nil {
		return nil, err
	}
	directory, err := lockDirectory(dir)
	if err != nil {
		CloseQuietly(heldLock{file: file})
		return nil, err
	}
	file.sign()
	return heldLock{file, directory}, nil
}

func lockFile(name string, perm Perm) (*hostFile, error) {
	f, err := openLockFile(name, perm.file())
	if err != nil {
		return nil, classify(err)
	}
	file := &hostFile{File: f}
	if err := file.control("lock", lock); err != nil {
		defer CloseQuietly(f)
		if isLocked(err) {
			return nil, heldBy(file.holder(), name)
		}
		return nil, err
	}
	return file, nil
}

// sign writes into a locked file who holds it, since the system does not tell.
func (f *hostFile) sign() {
	machine, _ := os.Hostname()
	signature := fmt.Sprintf("process %d on %s, since %s,\n", os.Getpid(), machine, time.Now().UTC().Format(time.RFC3339))
	_ = WriteTail(f, []byte(signature), 0) // a full disk must still open
}

func heldBy(holder, name string) error {
	return fmt.Errorf("%w: %s holds %s", logerr.ErrLocked, holder, name)
}

// refusal is the error for a lock file whose directory is locked.
func refusal(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return directoryHeld(filepath.Dir(name))
	}
	defer CloseQuietly(f)
	file := &hostFile{File: f}
	if locked, _ := file.locked(); !locked {
		return directoryHeld(filepath.Dir(name))
	}
	return heldBy(file.holder(), name)
}

func directoryHeld(dir string) error {
	return heldBy("another writer", dir+" itself, so removing the lock file does not free it")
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

func (host) Locked(name string) (bool, error) {
	locked, err := directoryLocked(filepath.Dir(name))
	if locked || err != nil {
		return locked, err
	}
	f, err := os.Open(name)
	if err != nil {
		return false, IgnoreMissing(err)
	}
	defer CloseQuietly(f)
	return (&hostFile{File: f}).locked()
}

// locked reports whether the file is locked through another descriptor.
func (f *hostFile) locked() (locked bool, err error) {
	err = f.control("test lock", func(fd uintptr) (err error) { locked, _, err = testLock(fd); return err })
	return locked, err
}

type heldLock struct {
	file      *hostFile
	directory *hostFile // nil where directories cannot be locked
}

// Close frees the directory first, so that whoever gets the file gets that too.
func (l heldLock) Close() error {
	var err error
	if l.directory != nil {
		err = l.directory.unlockAndClose()
	}
	_ = l.file.Truncate(0) // the next holder overwrites the name anyway
	return errors.Join(err, l.file.unlockAndClose())
}

// unlockAndClose unlocks first, because a child process that is being started has
// a copy of the descriptor until it execs, and the lock would last as long.
func (f *hostFile) unlockAndClose() error {
	err := f.control("unlock", unlock)
	return errors.Join(err, f.Close())
}
