package dump

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/segment"
)

// storeView is what a store says about a partition. It tells a gap from a loss, and
// an unfinished append from damage.
type storeView struct {
	partition int            // or -1
	plan      *recovery.Plan // nil outside a store, or in one too damaged to say
}

// mayLack reports whether the offsets from first up to next can be absent unharmed.
func (k storeView) mayLack(first, next int64) bool {
	return k.plan == nil || k.plan.Source.HasGaps || next <= max(k.plan.GapsBelow, k.plan.Start) || first >= k.plan.End.Offset
}

// refreshed asks the store again. It needs a plan.
func (k storeView) refreshed() storeView { return Partition{k.partition, k.plan.Source}.survey() }

// afterSwap returns the files that make up the log, where segments were being replaced
// and some still have their temporary names.
func (k storeView) afterSwap(dir string, files []file) []file {
	if k.plan == nil || !slices.ContainsFunc(k.plan.Segments, func(s recovery.Segment) bool { return s.Suffix != segment.Log }) {
		return files
	}
	kept := slices.Concat(k.plan.Segments, k.plan.AfterBreak)
	files = slices.DeleteFunc(files, func(f file) bool { return !slices.Contains(kept, recovery.Segment{Base: f.base, Suffix: segment.Log}) })
	for _, s := range kept {
		if s.Suffix != segment.Log {
			files = append(files, file{path: filepath.Join(dir, segment.Name(s.Base, s.Suffix)), kind: segment.Log, base: s.Base})
		}
	}
	return files
}

// beyondEnd reports whether a place was no part of the log when the listing began.
func (k storeView) beyondEnd(base, position int64) bool {
	return k.plan != nil && (base > k.plan.End.Segment || base == k.plan.End.Segment && position >= k.plan.End.Position)
}

// isLast reports whether no segment came after that one when the listing began.
func (k storeView) isLast(base int64) bool {
	return !slices.ContainsFunc(k.plan.AfterBreak, func(s recovery.Segment) bool { return s.Base > base })
}

// Partition is where a store keeps one.
type Partition struct {
	ID     int
	source recovery.Source
}

// Partitions finds the partitions of the store in dir, by topic, even if it is too
// damaged to open.
func Partitions(dir string) (map[string][]Partition, error) {
	root, err := catalog.Salvage(vfs.Host, dir, func(string, error) error { return nil })
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	found := map[string][]Partition{}
	for _, t := range root.Catalog.Topics() {
		for _, id := range t.Existing() {
			if !t.Deleting {
				found[t.Name] = append(found[t.Name], Partition{id, root.Source(t, id, true)})
			}
		}
	}
	return found, nil
}

// Partition lists a partition's segments.
func (d *Dumper) Partition(ctx context.Context, p Partition) error {
	return d.partition(ctx, p.source.Path, p.survey())
}

func (p Partition) survey() storeView {
	plan, err := recovery.Survey(p.source)
	if err != nil {
		plan = nil // whatever is wrong with the segments shows in their listing
	}
	return storeView{p.ID, plan}
}

// surveyAround finds out about dir, if that is a partition in a store.
func surveyAround(dir string) storeView {
	dir, _ = filepath.Abs(dir) // after a failure it has no partition's name
	topic, id, ok := catalog.ParseDirName(filepath.Base(dir))
	if !ok {
		return storeView{partition: -1}
	}
	found, _ := Partitions(filepath.Dir(dir)) // the directory can be listed without its store
	for _, p := range found[topic] {
		if p.ID == id && p.source.Path == dir {
			return p.survey()
		}
	}
	return storeView{partition: id}
}
