package recovery

import (
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
)

// renames is what it takes to finish or undo the swaps and truncations that a crash has
// interrupted.
type renames struct {
	stages     [][]change // each is durable before the next
	truncating bool       // they finish a truncation
}

// change renames a file, or removes it if to is empty.
type change struct{ from, to string }

// remove takes the unwanted files out of the list, in a stage of their own.
func (r *renames) remove(files *[]file, unwanted func(file) bool) {
	var stage []change
	*files = slices.DeleteFunc(*files, func(f file) bool {
		if unwanted(f) {
			stage = append(stage, change{from: f.name()})
		}
		return unwanted(f)
	})
	r.addStage(stage)
}

func (r *renames) addStage(stage []change) {
	if len(stage) > 0 {
		r.stages = append(r.stages, stage)
	}
}

// apply carries the stages out in the source's directory.
func (r *renames) apply(source Source, state *sidefile.StateFile) error {
	if r.truncating {
		if err := state.MakeDurable(); err != nil {
			return err
		}
	}
	// Each stage builds on the one before, and the first on what the last writer
	// did and may not have lived to sync.
	for _, stage := range r.stages {
		if err := vfs.SyncDir(source.FS, source.Path); err != nil {
			return err
		}
		if err := source.change(stage); err != nil {
			return err
		}
	}
	return nil
}

func (s Source) change(stage []change) error {
	for _, c := range stage {
		var err error
		if c.to == "" {
			err = vfs.IgnoreMissing(s.FS.Remove(s.file(c.from)))
		} else {
			err = s.FS.Rename(s.file(c.from), s.file(c.to))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
