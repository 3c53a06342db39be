package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Dir is a directory of the store that was found.
type Dir struct {
	Disk

	// Unmarked says that an extra one has lost its marker, and was recognised by
	// its partitions.
	Unmarked bool

	entries []vfs.Entry
	starts  sidefile.Checkpoint
}

// Has reports whether the directory held that name when it was found.
func (d Dir) Has(name string) bool {
	_, ok := slices.BinarySearchFunc(d.entries, name, func(e vfs.Entry, name string) int { return strings.Compare(e.Name, name) })
	return ok
}

// mismatch says why a directory that can be read is not one of the store's.
type mismatch string

func (m mismatch) Error() string { return string(m) }

const errBlank mismatch = "is missing or has no " + MarkerName

// locate finds the extra directories, among those named and those remembered.
func (r *Root) locate(named []string, recalled []Disk) error {
	paths := slices.Clone(named) // first, so that they win over an old copy
	for _, d := range slices.Concat(r.Catalog.Disks, recalled) {
		if !slices.Contains(paths, d.Path) {
			paths = append(paths, d.Path)
		}
		if _, listed := r.Catalog.Disk(d.ID); !listed && !r.Catalog.Remembers(d.Path) {
			r.forgotten = append(r.forgotten, d)
		}
	}
	for _, path := range paths {
		d, err := r.probe(path)
		if err != nil {
			r.probeErrs[path] = err
		} else if twin, ok := r.found(d.ID); !ok {
			r.Dirs = append(r.Dirs, d)
		} else if slices.Contains(named, path) {
			return fmt.Errorf("%w: %s and %s are both disk %v", logerr.ErrInvalid, twin.Path, path, d.ID)
		}
	}
	return nil
}

func (r *Root) found(disk ID) (Dir, bool) {
	if i := slices.IndexFunc(r.Dirs, func(d Dir) bool { return d.ID == disk }); i >= 0 {
		return r.Dirs[i], true
	}
	return Dir{}, false
}

// probe returns the extra directory of this store that is at path.
func (r *Root) probe(path string) (Dir, error) {
	entries, err := r.fsys.List(path)
	if vfs.IgnoreMissing(err) != nil {
		return Dir{}, err
	}
	d := Dir{Disk: Disk{Path: path}, entries: entries}
	m, marked, err := readMarker(r.fsys, path)
	switch {
	case err != nil:
		return d, err
	case d.Has(sidefile.RecoveryCheckpoint) || d.Has(sidefile.CleanShutdown):
		return d, mismatch("holds Kafka's checkpoints, which only a store's main directory may")
	case d.Has(FileName) || marked && m.Disk == ID{}:
		return d, mismatch("is the main directory of a store")
	case !marked:
		d.ID, err = r.recognise(d)
		d.Unmarked = true
		return d, err
	case m.Store == r.Catalog.Store:
		d.ID = m.Disk
		return d, nil
	case r.Dirs[0].Has(FileName):
		return d, mismatch(fmt.Sprintf("belongs to another store, %v", m.Store))
	default:
		return d, mismatch(fmt.Sprintf("belongs to store %v, whose %s is not in %s (is that disk mounted?)", m.Store, FileName, r.Dirs[0].Path))
	}
}

// recognise tells which disk a directory without a marker is. It has to hold all
// of that disk's partitions, or a repair would start the others afresh.
func (r *Root) recognise(d Dir) (ID, error) {
	why, ruledOut := errBlank, map[ID]bool{}
	for _, e := range d.entries {
		name, id, ok := ParseDirName(e.Name)
		if !ok || !e.IsDir {
			continue
		}
		found, err := inspect(r.fsys, filepath.Join(d.Path, e.Name))
		if err != nil {
			return ID{}, err
		}
		t, _ := r.Catalog.Find(name)
		lacks := func(name string) bool { return !d.Has(name) }
		if disk, placed := t.Placed[id]; placed && found.topicID() == t.ID && !ruledOut[disk] {
			if !slices.ContainsFunc(r.Catalog.heldBy(disk), lacks) {
				return disk, nil
			}
			ruledOut[disk] = true
		}
		if found.isLog {
			why = mismatch(fmt.Sprintf("holds the partition %s, but no %s", e.Name, MarkerName))
		}
	}
	return ID{}, why
}

// CheckBlank fails unless the directory at path is nobody's and holds no log.
func (r *Root) CheckBlank(path string) error {
	_, err := r.probe(path)
	if errors.Is(err, errBlank) {
		return nil
	}
	return refuse(path, cmp.Or[error](err, mismatch("is in use")))
}

func refuse(path string, cause error) error {
	if why := mismatch(""); errors.As(cause, &why) {
		return fmt.Errorf("%w: the extra directory %s %s", logerr.ErrInvalid, path, string(why))
	}
	return cause
}

// classifyNamed refuses the named directories that cannot be the store's, and notes
// those that can become so.
func (r *Root) classifyNamed(named []string) error {
	for _, path := range named {
		var why mismatch
		switch err := r.probeErrs[path]; {
		case err == nil:
		case errors.Is(err, errBlank), !errors.As(err, &why) && r.Catalog.Remembers(path):
			r.Fresh = append(r.Fresh, path)
		default:
			return refuse(path, err)
		}
	}
	return nil
}

// Absence is an extra directory that the store needs and that is not there.
type Absence struct {
	Disk

	// Partitions are the names of their directories. There are none if the
	// catalog has forgotten the disk, and it may hold anything.
	Partitions []string

	cause error
}

// Reason says what is at the disk's path instead.
func (a Absence) Reason() string {
	const advice = "mount it, or name it in Options.Dirs if it has moved"
	if why := mismatch(""); errors.As(a.cause, &why) {
		return fmt.Sprintf("disk %v is not there: %s %s; %s", a.ID, a.Path, why, advice)
	}
	return fmt.Sprintf("disk %v at %s cannot be read: %v", a.ID, a.Path, a.cause)
}

// Err matches ErrCorrupt, unless the directory could not even be read.
func (a Absence) Err() error {
	const maxNamed = 20
	what := "the partitions that " + FileName + " does not list"
	if n := len(a.Partitions); n > maxNamed {
		what = fmt.Sprintf("%s and %d more", strings.Join(a.Partitions[:maxNamed], ", "), n-maxNamed)
	} else if n > 0 {
		what = strings.Join(a.Partitions, ", ")
	}
	if why := mismatch(""); errors.As(a.cause, &why) {
		return fmt.Errorf("%w: %s: %s", logerr.ErrCorrupt, what, a.Reason())
	}
	return fmt.Errorf("%s: disk %v at %s cannot be read: %w", what, a.ID, a.Path, a.cause)
}

// noteAbsences comes after adoption, which may find a partition on another disk.
func (r *Root) noteAbsences() {
	for _, d := range slices.Concat(r.Catalog.Disks, r.forgotten) {
		if _, there := r.found(d.ID); there {
			continue
		}
		if held := r.Catalog.heldBy(d.ID); len(held) > 0 || slices.Contains(r.forgotten, d) {
			cause := cmp.Or[error](r.probeErrs[d.Path], mismatch("is another of the store's disks"))
			r.Absent = append(r.Absent, Absence{d, held, cause})
		}
	}
}

// Complete fails if a directory is absent.
func (r *Root) Complete() error {
	var errs []error
	for _, a := range r.Absent {
		errs = append(errs, a.Err())
	}
	return errors.Join(errs...)
}
