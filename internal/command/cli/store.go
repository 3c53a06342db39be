package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	engine "github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// owner says whose a directory is.
type owner int

const (
	absent    owner = iota // it does not exist
	emptyDir               // it is empty
	unrelated              // it holds something other than a log
	byFurrow
	byKafka
)

// ownerOf looks at names alone, so it also answers for a store too damaged to open.
func ownerOf(dir string) (owner, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return absent, nil
	} else if err != nil {
		return absent, fmt.Errorf("no store at %s: %w", dir, err)
	}
	found := emptyDir
	switch {
	case holds(entries, sidefile.CleanShutdown, sidefile.RecoveryCheckpoint):
		return byKafka, nil
	case holds(entries, catalog.FileName, catalog.MarkerName):
		return byFurrow, nil
	case holds(entries, "meta.properties"):
		return byKafka, nil
	}
	for _, e := range entries {
		if _, _, ok := catalog.ParseDirName(e.Name()); ok {
			files, _ := os.ReadDir(filepath.Join(dir, e.Name())) // what cannot be listed shows nothing
			if holds(files, sidefile.StateName) {
				return byFurrow, nil
			}
			if slices.ContainsFunc(files, isSegment) {
				found = byKafka
			}
		}
		if found == emptyDir && e.Name() != "lost+found" && e.Name() != lockName {
			found = unrelated
		}
	}
	return found, nil
}

func holds(entries []fs.DirEntry, anyOf ...string) bool {
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(anyOf, e.Name()) })
}

func isSegment(e fs.DirEntry) bool {
	_, suffix, _ := segment.ParseName(e.Name())
	return suffix == segment.Log
}

// requireStore refuses a directory that holds no log, as a mistyped one does.
func requireStore(dir string) (owner, error) {
	who, err := ownerOf(dir)
	switch {
	case err != nil || who == byFurrow || who == byKafka:
		return who, err
	case who == absent:
		return who, requireDir(dir)
	}
	return who, fmt.Errorf("no store at %s: it has neither %s nor a partition (DIR is the directory that holds TOPIC-0)", dir, catalog.FileName)
}

// refusePartition keeps a new store from being made among a partition's files.
func refusePartition(dir string) error {
	entries, _ := os.ReadDir(dir) // any error is for the open to report
	if holds(entries, sidefile.StateName, "partition.metadata") {
		return fmt.Errorf("%s is a partition, not a store (DIR is the directory that holds TOPIC-0)", dir)
	}
	return nil
}

func requireDir(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no store at %s: the directory does not exist", dir)
	}
	return nil
}

// takeoverWarning is for a writable open of a directory that is byKafka.
func takeoverWarning(dir string) string {
	return dir + " is Kafka's. Writing takes it over: Furrow adds files of its own, sets aside any torn tail, and removes " +
		"Kafka's recovery checkpoint, so a broker that comes back checks the whole log."
}

const lockName = ".lock"

// isLocked leaves any error for an open to report.
func isLocked(dir string) bool {
	locked, _ := vfs.Host.Locked(filepath.Join(dir, lockName))
	return locked
}

// requireUnlocked fails as a writable open would, before anybody is asked a question.
// Its lockedError has the command handed over.
func requireUnlocked(dir string) error {
	if !isLocked(dir) {
		return nil
	}
	lock, err := vfs.Host.Lock(filepath.Join(dir, lockName)) // only its refusal names the holder
	if errors.Is(err, log.ErrLocked) || errors.Is(err, fs.ErrPermission) {
		return lockedError{dir, err}
	} else if err != nil {
		return err
	}
	return lock.Close()
}

func explainLock(err error) error {
	if !errors.Is(err, log.ErrLocked) {
		return err
	}
	return fmt.Errorf("%w\nonly one process may write: stop that one and try again, or do this from inside it, through the library\n"+
		"reports such as 'furrow stat', and dry runs, work beside it", err)
}

// openWritable opens the store in dir, and creates it if need be.
func openWritable(dir string, stderr io.Writer) (*log.Store, error) {
	store, err := log.Open(dir, log.Options{Logger: warningsTo(stderr)})
	return store, explainLock(err)
}

// openReadOnly opens the store in dir without locking or changing it.
func openReadOnly(dir string, stderr io.Writer) (*log.Store, error) {
	if err := requireDir(dir); err != nil {
		return nil, err
	}
	return log.Open(dir, log.Options{ReadOnly: true, Logger: warningsTo(stderr)})
}

// inspect returns what look makes of the store in dir, opened read-only.
func inspect[T any](dir string, stderr io.Writer, look func(*log.Store) (T, error)) (found T, err error) {
	store, err := openReadOnly(dir, stderr)
	if err != nil {
		return found, err
	}
	found, err = look(store)
	return found, errors.Join(err, store.Close())
}

// warningsTo shows what the library has to report, such as a torn tail.
func warningsTo(stderr io.Writer) *slog.Logger {
	return slog.New(unaskedOnly{slog.NewTextHandler(stderr, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	})})
}

// unaskedOnly leaves out the warning about changed settings, since a command changes only those that its flags name.
type unaskedOnly struct{ slog.Handler }

func (h unaskedOnly) Handle(ctx context.Context, r slog.Record) error {
	if r.Message == engine.SettingsChanged {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}
