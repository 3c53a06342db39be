package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/segment"
)

// TruncationSuffix returns the suffix of the log files that are prepared for a
// partition's nth truncation: what is kept of the last segment, and an empty one
// at the new end. They count once the state says that there have been n.
func TruncationSuffix(n int64) string { return fmt.Sprintf("%s.%d.cut", segment.Log, n) }

// IsTruncationSuffix reports whether suffix is a [TruncationSuffix].
func IsTruncationSuffix(suffix string) bool {
	return strings.HasPrefix(suffix, segment.Log+".") && strings.HasSuffix(suffix, ".cut")
}

// planTruncation plans the rest of a truncation that was committed, and the removal of
// the files of any that was not. The empty segment is renamed last, so while it
// has its suffix the truncation is unfinished, and afterwards nothing repeats it.
func (r *renames) planTruncation(files *[]file, state *sidefile.State) {
	var last file
	if state != nil {
		last = file{state.TruncatedTo, TruncationSuffix(state.Truncations)}
	}
	r.truncating = slices.Contains(*files, last)
	if !r.truncating {
		r.remove(files, file.isForTruncation)
		return
	}
	var stage, boundary []change
	var kept []file
	prepared := slices.DeleteFunc(slices.Clone(*files), func(f file) bool { return f.suffix != last.suffix })
	for _, f := range *files {
		replaced := slices.Contains(prepared, file{f.base, last.suffix})
		outside := f.base > last.base || f.base < last.base && state.Start == last.base
		switch describes := slices.Contains(Companions, f.suffix) || f.suffix == Snapshot && outside; {
		case f.suffix == last.suffix:
			kept = append(kept, f)
			if f != last {
				boundary = append(boundary, change{f.name(), segment.Name(f.base, segment.Log)})
			}
		case f.suffix == segment.Log && replaced: // by the rename
		case f.isForTruncation(), f.suffix == segment.Log && outside, describes && (outside || replaced):
			stage = append(stage, change{from: f.name()})
		default:
			kept = append(kept, f)
		}
	}
	*files = kept
	r.addStage(stage)
	r.addStage(boundary) // once its old seal is gone, which would call it short
	r.addStage([]change{{last.name(), segment.Name(last.base, segment.Log)}})
}
