// Package recovery decides what a partition's directory holds after a stop of
// any kind, and what must change before it takes appends again. [Survey] only
// reads, and serves every kind of open; [Plan.Apply] makes the changes.
package recovery

import (
	"math"

	"github.com/furrow/furrow/internal/disk/sidefile"
)

// Segment is a segment that the log consists of. Its file may be missing, which
// a reader will find to be damage.
type Segment struct {
	Base   int64
	Suffix string // of its log file, until the plan is applied
}

// Plan is the log as recovery leaves it, and the changes that get it there.
type Plan struct {
	Source    Source
	StateFile *sidefile.StateFile
	State     *sidefile.State // what the survey started from; nil if that is lost, or Kafka's checkpoint

	Segments   []Segment // at least one
	AfterBreak []Segment // those after a break, which are no part of the log
	Start      int64
	End        sidefile.Point
	GapsBelow  int64

	// Durable is the offset up to which the log was known to be on disk.
	Durable int64

	// BatchSummary covers the whole log, as far as that is known or has to
	// be assumed, and Tail the part that was read.
	BatchSummary
	Tail BatchSummary

	// Snapshot is the offset of Kafka's newest record of its producers, or 0.
	Snapshot int64

	Broker sidefile.Broker

	// LastSegmentShort means that the last segment has lost bytes before the recovery
	// point. It is left as it is, and appends go to a new one at End.Offset.
	LastSegmentShort bool

	// Broken says that the log ends at a bad batch, or before another segment. Beside
	// a live writer, that may be an append in progress.
	Broken bool

	// TornTail lists the bytes other than zeros that are not kept.
	TornTail []TornRange

	// Unreplayed means that the segments lack something that the journal has, and that there
	// is no state to tell whether it still belongs to the log, or no segment to put it in.
	Unreplayed bool

	journaled []Segment // those of which the journal has bytes past the recovery point
	overlay   *overlay  // the FS of Source, if they lack any
	renames   renames
	tails     []unsyncedTail
	obsolete  []string // files that describe data beyond the log's end
	create    bool     // the last segment has no file yet

	found           *sidefile.State // the state as a broker found it, if that has had the log since
	resetUnfinished bool            // it tells of an emptying of the log that the broker has not seen
	hasBrokersFiles bool
	epochs          []sidefile.EpochStart
}

// TornRange is the end of a log file, or all of one, that recovery sets aside.
type TornRange struct {
	Base     int64
	Position int64
	Length   int64
	Reason   string
}

// unsyncedTail is a segment that reaches past the recovery point.
type unsyncedTail struct {
	base     int64
	from, to int64 // the bytes past the point that are kept
}

// clean reports whether the directory is already as the plan would leave it.
func (p *Plan) clean() bool {
	return p.State != nil && !p.Source.New && len(p.renames.stages)+len(p.tails)+len(p.obsolete)+len(p.TornTail) == 0 && !p.create &&
		p.State.Recovery == p.End && p.State.Broker == p.Broker && !p.StateFile.Unsettled()
}

// NewState returns the state that goes with the planned log.
func (p *Plan) NewState() (state sidefile.State) {
	if p.State != nil {
		state = *p.State
	}
	if p.found != nil && p.found.ForeignBelow == math.MaxInt64 {
		state.ForeignBelow = math.MaxInt64
	} else if p.found != nil {
		state.ForeignBelow = min(p.found.ForeignBelow, p.keptBelow())
	}
	if state.Recovery.Segment != p.End.Segment {
		state.FirstAppendTime = 0
	}
	state.Identity, state.Start, state.Recovery, state.GapsBelow = p.Source.ID, p.Start, p.End, p.GapsBelow
	state.BatchBounds, state.FirstOpenTxn, state.Broker = p.BatchBounds, p.FirstOpenTxn, p.Broker
	return state
}

// SegmentsBeforeStart returns how many segments lie wholly before the start. They are what
// a crash has left of a deletion, so they need not follow on.
func (p *Plan) SegmentsBeforeStart() (n int) {
	for n+1 < len(p.Segments) && p.Segments[n+1].Base <= p.Start {
		n++
	}
	return n
}
