package producers

import (
	"math"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/segment/batch"
)

// A broker's snapshot knows less than our file: one append of each producer, 31 bits of its
// sequence, and no producer whose last record is a day old. So it only adds what neither
// the file nor the log has. The methods below need mu write-locked.

// readSnapshot returns the producers in the broker's snapshot, if that is intact and
// reaches beyond an offset.
func (p *Producers) readSnapshot(after int64) (all []sidefile.SnapshotEntry, ok bool, err error) {
	if p.snapshot <= after {
		return nil, false, nil
	}
	data, err := sidefile.ReadSnapshot(p.dir.FS, p.dir.File(p.snapshot, recovery.Snapshot))
	all, ok = sidefile.ParseSnapshotEntries(data)
	return all, ok, p.dir.Name(vfs.IgnoreMissing(err))
}

// catchUp brings sequences that cover the log below from up to end.
func (p *Producers) catchUp(sequences *txn.Sequences, from, end, now int64) error {
	snapshot, ok, err := p.readSnapshot(from)
	if err != nil {
		return err
	}
	if ok && from == 0 && p.snapshot <= p.broker.WroteBelow {
		from = p.snapshot // there is nothing of ours to find before it
	}
	c := view.NewCursor(p.view, max(from, p.view.Start()))
	observe := func(b batch.Batch) { sequences.Observe(b, now) }
	if ok {
		if err := c.Each(min(p.snapshot, end), true, observe); err != nil {
			return err
		}
		merge(sequences, snapshot, now)
	}
	return c.Each(end, true, observe)
}

// merge takes in the appends of a snapshot that are their producers' newest.
func merge(sequences *txn.Sequences, snapshot []sidefile.SnapshotEntry, now int64) {
	newest := map[int64]sidefile.Sequenced{}
	for _, known := range sequences.All() {
		newest[known.ID] = known.Recent[0]
	}
	var header batch.Batch
	for _, theirs := range snapshot {
		delta, ours := theirs.OffsetDelta, newest[theirs.ID]
		first := theirs.LastOffset - int64(delta)
		isTransaction := theirs.ID >= txn.FirstID && theirs.ID < txn.FirstRemoteID
		if isTransaction || theirs.LastSequence < 0 || delta < 0 || delta == math.MaxInt32 || ours.Count > 0 && ours.Offset >= first {
			continue
		}
		header = batch.Encoding{}.AppendEmpty(header[:0], first, delta+1)
		header.SetProducer(batch.Producer{ID: theirs.ID, Epoch: theirs.Epoch, Sequence: (theirs.LastSequence - delta) & math.MaxInt32})
		sequences.Observe(header, now)
	}
}

// rewindToBroker takes what the file says back to where a broker has truncated the log.
func (p *Producers) rewindToBroker(stored sidefile.Producers) (_ sidefile.Producers, changed bool) {
	kept, diverged := p.broker.Diverged.Offset()
	if !diverged || stored.Next <= kept {
		return stored, false
	}
	for i := range stored.All {
		stored.All[i] = txn.Rewind(stored.All[i], kept)
	}
	stored.Next = kept
	return stored, true
}

// FollowBroker makes the file agree with a log that a broker may have truncated. It comes
// before any append.
func (p *Producers) FollowBroker() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	stored, rewound, err := p.read()
	if err != nil {
		return p.dir.Name(err)
	}
	if rewound {
		err = p.write(stored.All, stored.Next)
	}
	if err == nil {
		p.broker.Diverged = 0
	}
	return err
}
