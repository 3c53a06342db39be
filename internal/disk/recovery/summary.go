package recovery

import (
	"math"
	"strconv"
	"strings"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// BatchSummary is what a stretch of a log has besides plain appends.
type BatchSummary struct {
	sidefile.BatchBounds

	// FirstOpenTxn is where to read from to learn which transactions are open.
	FirstOpenTxn sidefile.MinOffset
}

// Observe adds a batch.
func (s *BatchSummary) Observe(b batch.Batch) {
	s.Note(b)
	if b.IsTransactional() {
		s.FirstOpenTxn.Note(b.BaseOffset())
	}
}

// Add adds what another stretch has.
func (s *BatchSummary) Add(o BatchSummary) {
	s.BatchBounds = s.Join(o.BatchBounds)
	if offset, ok := o.FirstOpenTxn.Offset(); ok {
		s.FirstOpenTxn.Note(offset)
	}
}

// summarize finds the BatchSummary, once the end is known.
func (p *Plan) summarize(files []file) error {
	for _, f := range files {
		if f.suffix == Snapshot && f.base <= p.End.Offset {
			p.Snapshot = f.base
		}
	}
	p.BatchSummary = p.Tail
	defer func() { p.BatchBounds = p.Below(p.End.Offset) }()
	switch {
	case p.State != nil:
		p.Add(BatchSummary{p.State.BatchBounds, p.State.FirstOpenTxn})
	case p.Source.Kafka != nil:
		p.BatchBounds = p.Join(unknownBounds)
		return p.readKafkaFiles()
	case p.Source.New:
	default:
		p.BatchBounds = p.Join(unknownBounds)
		if p.Source.HasTransactions {
			p.FirstOpenTxn.Note(p.Start)
		}
	}
	return nil
}

var unknownBounds = sidefile.BatchBounds{AbortedBelow: math.MaxInt64, HolesBelow: math.MaxInt64, SequencedBelow: math.MaxInt64}

// readKafkaFiles learns from a broker's files what would take a scan of the whole log.
func (p *Plan) readKafkaFiles() error {
	epochs, err := vfs.ReadText(p.Source.FS, p.file("leader-epoch-checkpoint"))
	if vfs.IgnoreWrongKind(vfs.IgnoreMissing(err)) != nil {
		return err
	}
	for line := range strings.Lines(string(epochs)) {
		text, _, isEntry := strings.Cut(line, " ")
		if epoch, err := strconv.ParseInt(text, 10, 32); isEntry && err == nil {
			p.Epoch = max(p.Epoch, epoch)
		}
	}
	snapshot, err := sidefile.ReadSnapshot(p.Source.FS, p.file(segment.Name(p.Snapshot, Snapshot)))
	_, open, ok := sidefile.ParseSnapshot(snapshot)
	p.Add(BatchSummary{FirstOpenTxn: open})
	if ok {
		p.FirstOpenTxn.Note(p.Snapshot)
	} else {
		p.FirstOpenTxn.Note(p.Start)
	}
	return vfs.IgnoreMissing(err)
}
