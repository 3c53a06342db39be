// Package recovery decides what a partition's directory holds after a stop of
// any kind, and what must change before it takes appends again. [Survey] only
// reads, and serves every kind of open; [Plan.Apply] makes the changes.
package recovery

import (
	"github.com/furrow/furrow/internal/sidefile"
	"github.com/furrow/furrow/internal/vfs"
)

// Source is a partition's directory and what is known about it.
type Source struct {
	FS   vfs.FS
	Path string

	// At most one of State and Kafka is set. With neither, the recovery point
	// is lost, and only the newest segment's tail may be cut.
	State *sidefile.State
	Kafka *Import

	// Start and HasGaps stand in for a state that is lost.
	Start   int64
	HasGaps bool

	// Live says that a writer may be at work, so the plan is for reading only:
	// a bad tail means "not yet", and is not examined.
	Live bool
}

// Import is what Kafka's checkpoints say about a partition.
type Import struct {
	RecoveryPoint int64
}

// Segment is a segment that the log consists of. Its file may be missing, which
// a reader will find to be damage.
type Segment struct {
	Base   int64
	Suffix string // of its log file, until the plan is applied
}

// Plan is the log as recovery leaves it, and the changes that get it there.
type Plan struct {
	Segments  []Segment // at least one, unless Empty
	Start     int64
	End       sidefile.Point
	GapsBelow int64

	// Durable is the offset up to which the log was known to be on disk.
	Durable int64

	// Short means that the last segment has lost bytes before the recovery
	// point. It is left as it is, and appends go to a new one at End.Offset.
	Short bool

	// Empty means that there was neither a segment nor a state.
	Empty bool

	// Cuts are the torn tail: bytes other than zeros that are not kept.
	Cuts []Cut

	source   Source
	stages   [][]change // on names; each stage is durable before the next
	tails    []tail
	obsolete []string // files that go with the cut segments
	create   bool     // the last segment has no file yet
}

// Cut is the end of a log file, or all of one, that recovery sets aside.
type Cut struct {
	Base     int64
	Position int64
	Length   int64
	Reason   string
}

// change renames a file, or removes it if to is empty.
type change struct{ from, to string }

// tail is a segment that reaches past the recovery point.
type tail struct {
	base     int64
	from, to int64 // the bytes past the point that are kept
	size     int64 // of the file
}

// Clean reports whether the directory is already as the plan would leave it.
func (p *Plan) Clean() bool {
	return p.source.State != nil && len(p.stages)+len(p.tails)+len(p.obsolete)+len(p.Cuts) == 0 && !p.create &&
		p.source.State.Recovery == p.End
}
