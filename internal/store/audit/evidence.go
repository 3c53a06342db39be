package audit

import (
	"bytes"
	"encoding/binary"
	"io"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// The size of a marker, and the places of its fields.
const (
	markerSize      = 78
	atMagic         = 16
	atAttributes    = 21
	atTimes         = 27
	atProducer      = 43
	atProducerEpoch = 51
	atSequence      = 53
	atType          = 68
	atValue         = 70
)

// evidence is what tells of the markers that a log has lost.
type evidence struct {
	aborts  map[int64][]sidefile.Abort // by producer, from every .txnindex
	remains map[int64][]byte           // damaged bytes, by the offset that a marker there would have

	// doubted has the first offsets of the gaps for which the lists prove nothing.
	doubted map[int64]bool
	losses  []*logerr.CorruptError

	// firstOpen is where the oldest transaction that may be open begins.
	firstOpen sidefile.MinOffset

	foreignBelow int64 // see sidefile.State

	// open is Kafka's snapshot at that offset, which is 0 if there is none.
	open     map[int64]int64
	snapshot int64
}

// find returns a piece's marker, if its list or its remains show it in one of the gaps.
func (e *evidence) find(p piece, gaps []gap) (marker, bool) {
	for _, g := range gaps {
		for _, a := range e.aborts[p.producer.ID] {
			if a.First < p.next && g.first <= a.Marker && a.Marker < g.next {
				return marker{offset: a.Marker, outcome: batch.Abort, piece: p, gap: g}, true
			}
		}
		for _, offset := range []int64{g.first, g.next - 1} {
			if outcome, ok := outcomeIn(e.remains[offset], p.producer); ok {
				return marker{offset: offset, outcome: outcome, piece: p, gap: g}, true
			}
		}
	}
	return marker{}, false
}

// outcomeIn reads a damaged marker. Either its checksum holds once the producer and the
// outcome are put right, or the damage is elsewhere.
func outcomeIn(remains []byte, producer batch.Producer) (batch.Marker, bool) {
	if len(remains) != markerSize {
		return 0, false
	}
	for _, outcome := range []batch.Marker{batch.Abort, batch.Commit} {
		model, mended := batch.Encoding{}.AppendMarker(nil, 0, producer, outcome), batch.Batch(bytes.Clone(remains))
		for _, field := range [][2]int{{0, atMagic + 1}, {atAttributes, atTimes}, {atProducer, atProducerEpoch}, {atSequence, atValue}} {
			copy(mended[field[0]:field[1]], model[field[0]:])
		}
		if mended.Check() == nil {
			return outcome, true
		}
	}
	b, outcome := batch.Batch(remains), batch.Marker(binary.BigEndian.Uint16(remains[atType:]))
	hasKey := bytes.Equal(remains[batch.HeaderSize:atType], batch.Encoding{}.AppendMarker(nil, 0, producer, outcome)[batch.HeaderSize:atType])
	hasValue := remains[atValue] != 0 // or else zeros may have taken the outcome
	return outcome, b.IsControl() && b.ProducerID() == producer.ID && hasKey && hasValue && (outcome == batch.Abort || outcome == batch.Commit)
}

// hasEnded reports whether the transaction of a run's ith piece is known to have ended
// before the producer's next intact batch.
func (e *evidence) hasEnded(r run, i int, lastEnded int64) bool {
	p, limit := r.pieces[i], r.offsetAfter(i)
	id := p.producer.ID
	if limit == txn.MaxOffset {
		firstOpen, anyOpen := e.firstOpen.Offset()
		// A store writes its markers in the order in which their transactions began.
		if !anyOpen || p.first < firstOpen || id >= txn.FirstID && p.first >= e.foreignBelow && p.first < lastEnded {
			return true
		}
	}
	if id >= txn.FirstID && limit != txn.MaxOffset {
		return false // it has only one transaction
	}
	beginsNext := func(first int64) bool { return p.next <= first && first <= limit }
	first, isOpen := e.open[id]
	return isOpen && beginsNext(first) || !isOpen && p.next < e.snapshot && e.snapshot <= limit ||
		slices.ContainsFunc(e.aborts[id], func(a sidefile.Abort) bool { return beginsNext(a.First) }) ||
		i+1 < len(r.pieces) && r.pieces[i+1].producer.Epoch > p.producer.Epoch
}

func (in *inspection) gatherEvidence() (*evidence, error) {
	source := in.plan.Source
	e := &evidence{aborts: map[int64][]sidefile.Abort{}, remains: in.remains, firstOpen: in.plan.FirstOpenTxn}
	e.foreignBelow = in.plan.NewState().ForeignBelow
	if offset, ok := in.beyond.FirstOpenTxn.Offset(); ok {
		e.firstOpen.Note(offset)
	}
	// The list of a segment that is lost counts too.
	entries, err := source.FS.List(source.Path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if _, suffix, _ := segment.ParseName(entry.Name); suffix != sidefile.TxnIndexSuffix {
			continue
		}
		aborts, err := sidefile.ReadAborts(source.FS, filepath.Join(source.Path, entry.Name))
		if vfs.IgnoreWrongKind(err) != nil {
			return nil, err
		}
		for _, a := range aborts {
			e.aborts[a.Producer] = append(e.aborts[a.Producer], a)
		}
	}
	e.doubted, e.losses = in.doubtedGaps(e, entries), in.Losses()
	// Recovery disregards a snapshot beyond a hole, and a repair keeps the log up to it.
	for _, entry := range slices.Backward(entries) {
		base, suffix, _ := segment.ParseName(entry.Name)
		if suffix != recovery.Snapshot || base > in.end {
			continue
		}
		data, err := sidefile.ReadSnapshot(source.FS, filepath.Join(source.Path, entry.Name))
		if open, ok := sidefile.ParseOpenTransactions(data); ok {
			e.open, e.snapshot = open, base
		}
		return e, vfs.IgnoreMissing(err)
	}
	return e, nil
}

// keepRemains keeps both ends of some damage, either of which may be a marker.
func (in *inspection) keepRemains(file io.ReaderAt, damage *logerr.CorruptError) {
	if len(in.txns.open) == 0 || damage.Length < markerSize {
		return
	}
	keep := func(offset, position int64) {
		remains := make([]byte, markerSize)
		if n, _ := file.ReadAt(remains, position); n == markerSize { // what cannot be read tells nothing
			in.remains[offset] = remains
		}
	}
	keep(damage.Next-1, damage.Position+damage.Length-markerSize)
	keep(damage.First, damage.Position)
}
