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

// Sightings is what a stretch of a log has besides plain appends.
type Sightings struct {
	sidefile.Marks

	// Unended is where to read from to learn which transactions are open.
	Unended sidefile.Earliest
}

// Observe adds a batch.
func (s *Sightings) Observe(b batch.Batch) {
	s.Note(b)
	if b.IsTransactional() {
		s.Unended.Note(b.BaseOffset())
	}
}

// Add adds what another stretch has.
func (s *Sightings) Add(o Sightings) {
	s.Marks = s.Join(o.Marks)
	if offset, ok := o.Unended.Offset(); ok {
		s.Unended.Note(offset)
	}
}

// summarize finds the Sightings, once the end is known.
func (p *Plan) summarize(files []file) error {
	for _, f := range files {
		if f.suffix == Snapshot && f.base <= p.End.Offset {
			p.Snapshot = f.base
		}
	}
	p.Sightings = p.Tail
	defer func() { p.Marks = p.Below(p.End.Offset) }()
	switch {
	case p.State != nil:
		p.Add(Sightings{p.State.Marks, p.State.Unended})
	case p.Source.Kafka != nil:
		p.Marks = p.Join(unknownBounds)
		return p.readKafkaFiles()
	case p.Source.New:
	default:
		p.Marks = p.Join(unknownBounds)
		if p.Source.HasTransactions {
			p.Unended.Note(p.Start)
		}
	}
	return nil
}

var unknownBounds = sidefile.Marks{AbortedBelow: math.MaxInt64, HolesBelow: math.MaxInt64, SequencedBelow: math.MaxInt64}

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
	p.Add(Sightings{Unended: open})
	if ok {
		p.Unended.Note(p.Snapshot)
	} else {
		p.Unended.Note(p.Start)
	}
	return vfs.IgnoreMissing(err)
}
