package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/furrow/furrow/log"
)

// filesIn lists the files under dir, which may be changing.
func filesIn(dir string) (paths []string) {
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func isSetAside(path string) bool { return strings.HasSuffix(path, ".lost") }

// checkErased fails if a file has one of the keys. An erasure does not reach .lost files.
func checkErased(dir string, keys ...string) {
	for _, path := range filesIn(dir) {
		if isSetAside(path) || filepath.Base(path) == ".lock" { // Closing that would drop the lock on it.
			continue
		}
		content, err := os.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			check(err)
		}
		for _, key := range keys {
			if bytes.Contains(content, []byte(key)) {
				failf("the erased key %s is in %s", key, path)
			}
		}
	}
}

func checkCap(dir string) {
	var total int64
	for _, path := range filesIn(dir) {
		total += must(os.Stat(path)).Size()
	}
	if total > maxBytes {
		failf("the files have %d bytes, over the cap of %d", total, maxBytes)
	}
}

// deleteSetAside does an operator's duty, since the torn tails count against the cap.
func deleteSetAside(dir string) {
	for _, path := range filesIn(dir) {
		if isSetAside(path) {
			check(os.Remove(path))
		}
	}
}

func verify(ctx context.Context, dir string) error {
	report, err := log.Verify(ctx, dir, log.VerifyOptions{})
	if err != nil {
		return fmt.Errorf("verify %s: %w: %v", dir, err, report.Damage)
	}
	return nil
}
