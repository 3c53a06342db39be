package recovery

import (
	"math"
	"slices"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
)

// The methods in this file are for a log that a Kafka broker has had. If it had it last,
// the state file tells only of the log as the broker found it. Nothing that it records is
// replayed or finished then, since the broker may have written over any of that.

// readBrokersEpochs comes once the directory is listed.
func (p *Plan) readBrokersEpochs() (err error) {
	if p.hasBrokersFiles && (p.State == nil || !p.State.Broker.Known) {
		p.epochs, err = sidefile.ReadEpochs(p.Source.FS, p.Source.Path)
	}
	return err
}

// keptBelow returns the offset up to which the broker has left the log as it found it.
// What it wrote after truncating has a later epoch than any that Furrow stamped.
func (p *Plan) keptBelow() int64 {
	kept, before := p.End.Offset, p.found.Broker
	if offset, pending := before.Diverged.Offset(); pending {
		kept = min(kept, offset)
	}
	later := slices.IndexFunc(p.epochs, func(e sidefile.EpochStart) bool { return e.Epoch > before.Epoch })
	if later >= 0 && before.Known && before.Epoch != sidefile.NoEpoch {
		kept = min(kept, p.epochs[later].Offset)
	}
	return kept
}

// earlierStart returns the start that Furrow had given the log, as far as that hides none
// of the broker's records. A crash may have kept it out of the broker's checkpoint.
func (p *Plan) earlierStart() int64 {
	if p.found == nil || p.resetUnfinished || p.found.Start > p.keptBelow() {
		return 0
	}
	return p.found.Start
}

// noteBroker finds the Broker, once the BatchSummary is known.
func (p *Plan) noteBroker() {
	imported := p.Source.Kafka != nil
	first := imported && p.found == nil
	switch {
	case p.State != nil && p.State.Broker.Known:
		p.Broker = p.State.Broker.Below(p.End.Offset)
		if p.Broker.MirroredBelow > 0 && p.Broker.MirroredBelow >= p.State.Recovery.Offset {
			p.Broker.MirroredBelow = p.End.Offset // it was still a mirror at the recovery point
		}
	case first:
		p.Broker = sidefile.Broker{Known: true, Epoch: p.lastEpoch(p.Epoch, true), WroteBelow: p.End.Offset}
	case imported && p.found.Broker.Known:
		before := p.found.Broker
		p.Broker = before.Below(p.keptBelow())
		p.Broker.Epoch = p.lastEpoch(max(p.Epoch, int64(before.Epoch)), before.Epoch != sidefile.NoEpoch)
	case p.hasBrokersFiles:
		p.Broker = sidefile.Broker{Known: true, Epoch: p.lastEpoch(p.Epoch, false)}
	}
	if imported && p.found != nil {
		p.Broker.Diverged.Note(p.keptBelow())
		p.Epoch = max(p.Epoch, p.found.Epoch)
	}
	for _, e := range p.epochs {
		p.Epoch = max(p.Epoch, int64(e.Epoch))
	}
}

// lastEpoch returns the epoch for new batches, in a log whose highest is given. Unless that
// is known to be the broker's, Furrow may have stamped it. A lower one after it would then
// look to a mirror like that of a deposed source.
func (p *Plan) lastEpoch(highest int64, isBrokers bool) int32 {
	var last int32
	if n := len(p.epochs); n > 0 {
		last = p.epochs[n-1].Epoch
	}
	if highest > int64(last) && !isBrokers {
		return sidefile.NoEpoch
	}
	return max(last, int32(min(highest, math.MaxInt32)))
}

// readSnapshot learns where transactions may be open, which would otherwise take a scan of
// the whole log.
func (p *Plan) readSnapshot() error {
	snapshot, err := sidefile.ReadSnapshot(p.Source.FS, p.Source.file(segment.Name(p.Snapshot, Snapshot)))
	_, open, ok := sidefile.ParseSnapshot(snapshot)
	p.Add(BatchSummary{FirstOpenTxn: open})
	if ok {
		p.FirstOpenTxn.Note(p.Snapshot)
	} else {
		p.FirstOpenTxn.Note(p.Start)
	}
	return vfs.IgnoreMissing(err)
}
