package vfs

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/windows"
)

// gonePrefix starts the name of what has been removed, but is still open somewhere. FAT,
// Wine and older NTFS list such a file until it is closed, and let no other have its name.
const gonePrefix = "~furrow-gone-"

func goneName(name string) string {
	return filepath.Join(filepath.Dir(name), gonePrefix+rand.Text()[:12])
}

func readDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), gonePrefix) }), err
}

// remove frees the name at once, whoever is reading the file.
func remove(name string) error {
	info, err := os.Lstat(name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Remove(name)
		if err == nil {
			return nil
		}
		entries, listErr := readDir(name)
		if len(entries) > 0 || listErr != nil {
			return err
		}
	}
	gone := goneName(name)
	if err := patiently(isInUse, func() error { return move(name, gone) }); err != nil {
		return err
	}
	if info.IsDir() {
		_ = os.RemoveAll(gone) // or else a later sync of the parent does
		return nil
	}
	return IgnoreMissing(patiently(isInUse, func() error { return os.Remove(gone) }))
}

// Sync deletes what a crash or a reader has kept [remove] from deleting. It has nothing to
// flush: NTFS journals names in order, and flushing a file commits the journal that far.
func (d hostDir) Sync() error {
	pattern, err := windows.UTF16PtrFromString(filepath.Join(d.Name(), gonePrefix+"*"))
	if err != nil {
		return err
	}
	var found windows.Win32finddata
	search, err := windows.FindFirstFile(pattern, &found)
	if errors.Is(err, windows.ERROR_NO_MORE_FILES) { // a reader has just closed the last
		return nil
	}
	if err != nil {
		return IgnoreMissing(err)
	}
	for err == nil {
		_ = os.RemoveAll(filepath.Join(d.Name(), windows.UTF16ToString(found.FileName[:]))) // it may still be open
		err = windows.FindNextFile(search, &found)
	}
	return windows.FindClose(search)
}

func rename(from, to string) error {
	return patiently(isInUse, func() error {
		err := move(from, to)
		if !isInUse(err) || filepath.Dir(from) != filepath.Dir(to) {
			return err
		}
		if refusal := replaceOpen(from, to); refusal != nil {
			return err
		}
		return With(Host, to, Write, File.Sync) // in place of writing through
	})
}

// move writes through, since no directory sync can make it durable later. It does not
// replace a file that is open.
func move(from, to string) error {
	from16, fromErr := windows.UTF16PtrFromString(from)
	to16, toErr := windows.UTF16PtrFromString(to)
	err := errors.Join(fromErr, toErr)
	if err == nil {
		err = windows.MoveFileEx(from16, to16, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// replaceOpen renames within a directory with POSIX semantics, which NTFS has and
// only an [os.Root] asks for.
func replaceOpen(from, to string) error {
	root, err := os.OpenRoot(filepath.Dir(from))
	if err != nil {
		return err
	}
	defer CloseQuietly(root)
	return root.Rename(filepath.Base(from), filepath.Base(to))
}

// patiently repeats a call for two seconds while it fails in a way that may pass. Virus
// scanners and other programs open files for a moment, and do not share them.
func patiently(mayPass func(error) bool, call func() error) error {
	const longest, pause = 2 * time.Second, 2 * time.Millisecond
	began := time.Now()
	for {
		err := call()
		if !mayPass(err) || time.Since(began) > longest {
			return err
		}
		time.Sleep(pause)
	}
}

func isSharingViolation(err error) bool { return errors.Is(err, windows.ERROR_SHARING_VIOLATION) }

func isInUse(err error) bool {
	return isSharingViolation(err) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}
