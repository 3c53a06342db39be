package writer

import (
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/txn"
)

// Snapshot is a log as it was at one moment.
type Snapshot struct {
	Segments []*segfile.Segment // from the one that holds the start
	State    sidefile.State     // with the end as its recovery point, and no identity

	Short     bool           // the last segment has lost data
	Arrival   int64          // of the last segment's last record; 0 if only its file knows
	Seal      *sidefile.Seal // of the last segment, if it is being written
	Producers []sidefile.Producer
	OpenTxns  int64 // of this store's own, which a writable open would end
}

// TakeSnapshots gives all the writers' logs one and the same moment. Appends wait
// meanwhile, and it does no I/O. A log whose sequences are not loaded shows no producers.
func TakeSnapshots(_ txn.Turn, writers []*Writer) []Snapshot {
	all := make([]Snapshot, len(writers))
	takeSnapshots(writers, all)
	return all
}

// takeSnapshots has all the append locks before it takes the first snapshot.
func takeSnapshots(writers []*Writer, into []Snapshot) {
	if len(writers) > 0 {
		writers[0].snapshotAfter(&into[0], func() { takeSnapshots(writers[1:], into[1:]) })
	}
}

// snapshotAfter calls before, and takes a snapshot, with no append in between.
func (w *Writer) snapshotAfter(into *Snapshot, before func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before()
	*into = w.log.snapshot()
}

func (a *appender) snapshot() Snapshot {
	s := Snapshot{Segments: a.view.Segments(), Arrival: a.arrival, Short: a.active.Limit() != 0, OpenTxns: int64(len(a.txns.Own()))}
	s.State = sidefile.State{
		Start: a.view.Start(), Recovery: sidefile.Point{Offset: a.next, Segment: a.active.Base}, FirstAppendTime: a.firstAppendTime.Load(),
		BatchBounds: a.txns.Marks().Below(a.next), ForeignBelow: a.txns.ForeignBelow(), FirstOpenTxn: a.txns.FirstOpen(),
	}
	for len(s.Segments) > 1 && s.Segments[1].Base <= s.State.Start {
		s.Segments = s.Segments[1:]
	}
	if !s.Short {
		span, _ := a.active.Span() // the size of a segment that grows is known
		s.State.Recovery.Position = span.End
	}
	if a.file != nil && !s.Short {
		s.Seal = new(a.active.PrepareSeal(a.next, a.arrival, false))
	}
	if a.sequences != nil { // or else a truncation has come between, and the snapshot is of no use
		s.Producers = a.sequences.All()
	}
	return s
}

// BetweenSyncs calls do with the saved state, while no segment is being sealed and the
// log is not truncated.
func (w *Writer) BetweenSyncs(do func(saved sidefile.State) error) error {
	w.syncMu.Lock()
	defer w.syncMu.Unlock()
	return do(w.checkpoint.saved())
}
