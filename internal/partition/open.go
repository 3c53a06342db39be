package partition

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/furrow/furrow/internal/recovery"
	"github.com/furrow/furrow/internal/segfile"
	"github.com/furrow/furrow/internal/sidefile"
	"github.com/furrow/furrow/internal/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// Env is what the partitions of a store share.
type Env struct {
	FS          vfs.FS
	Pool        *segfile.Pool
	Logger      *slog.Logger
	ReadOnly    bool
	LeastWindow int64 // for mapped writes; 0 turns them off
}

// Origin is where a partition is, and what the store knows about it.
type Origin struct {
	Path    string
	Topic   string
	ID      int
	TopicID [16]byte

	// New allows the directory to be empty.
	New bool

	// Kafka is set if Kafka wrote to the directory last. Start is from Kafka's
	// checkpoint, and HasGaps says that offsets may be absent.
	Kafka   *recovery.Import
	Start   int64
	HasGaps bool
}

// Surveyed is a partition whose recovery is planned. Nothing has changed yet,
// so a store can still refuse to open and leave its directory as it was.
type Surveyed struct {
	env    Env
	origin Origin
	state  *sidefile.StateFile
	plan   *recovery.Plan
}

// Survey reads a partition's state and the log past its recovery point.
func Survey(env Env, origin Origin) (*Surveyed, error) {
	s := &Surveyed{env: env, origin: origin}
	source, err := s.source()
	if err == nil {
		s.plan, err = recovery.Survey(source)
	}
	if err == nil && s.plan.Empty && !origin.New && origin.Kafka == nil {
		err = fmt.Errorf("%w: %s holds neither a segment nor a state file", logerr.ErrCorrupt, origin.Path)
	}
	if there, statErr := vfs.Exists(env.FS, origin.Path); err != nil && statErr == nil && !there {
		err = fmt.Errorf("%w: the partition's directory, %s, is gone", logerr.ErrCorrupt, origin.Path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s-%d: %w", origin.Topic, origin.ID, err)
	}
	return s, nil
}

func (s *Surveyed) identity() sidefile.Identity {
	return sidefile.Identity{Topic: s.origin.TopicID, Partition: int32(s.origin.ID)}
}

func (s *Surveyed) hasState() bool {
	state, ok := s.state.State()
	return ok && state.Identity == s.identity()
}

// source reads the state. That comes before listing the files, so that beside
// a live writer the list holds all that the state speaks of.
func (s *Surveyed) source() (source recovery.Source, err error) {
	o := s.origin
	source = recovery.Source{FS: s.env.FS, Path: o.Path, Kafka: o.Kafka, Start: o.Start, HasGaps: o.HasGaps, Live: s.env.ReadOnly}
	if s.state, err = sidefile.ReadState(s.env.FS, o.Path); err != nil {
		return source, err
	}
	switch state, _ := s.state.State(); {
	case !s.hasState():
	case o.Kafka != nil:
		source.Start = max(source.Start, min(state.Start, o.Kafka.RecoveryPoint))
	default:
		source.State = &state
	}
	return source, nil
}

// Open recovers the partition, unless the store is read-only, and returns it.
func (s *Surveyed) Open(settings Settings) (*Partition, error) {
	env, plan := s.env, s.plan
	p := &Partition{
		dir: &segfile.Dir{
			FS: env.FS, Path: s.origin.Path, Topic: s.origin.Topic, Partition: s.origin.ID,
			Pool: env.Pool, Logger: env.Logger, ReadOnly: env.ReadOnly,
			IgnoreSeals: env.ReadOnly && s.origin.Kafka != nil,
		},
		identity: s.identity(), leastWindow: env.LeastWindow, state: s.state,
	}
	p.Configure(settings)
	if env.ReadOnly {
		p.watch = &watch{surveyed: s, hadState: s.hasState()}
		p.adopt(plan)
		return p, nil
	}
	if err := p.recover(s); err != nil {
		return nil, p.name(err)
	}
	plan.Durable = plan.End.Offset
	p.adopt(plan)
	list := *p.segments.Load()
	p.active, p.mustRoll = list[len(list)-1], plan.Short
	p.next, p.point = plan.End.Offset, plan.End
	return p, nil
}

func (p *Partition) recover(s *Surveyed) error {
	logger := p.dir.Logger.With("partition", p.String())
	if !s.hasState() && !s.origin.New && s.origin.Kafka == nil {
		logger.Warn("the state file is missing or garbled, so only the newest segment was checked")
	}
	if s.plan.Short {
		logger.Error("the newest segment has lost data that was on disk; appends go on at the recorded end",
			"segment", s.plan.End.Segment, "end", s.plan.End.Offset)
	}
	return s.plan.Apply(s.state, p.identity, func(cut recovery.Cut, path string) {
		logger.Warn("cut a torn tail off the log", "segment", cut.Base, "position", cut.Position, "bytes", cut.Length,
			"reason", cut.Reason, "end", s.plan.End.Offset, "saved", path)
	})
}

// adopt makes the plan's log what readers see. It keeps the segments that it
// has in common with the present one.
func (p *Partition) adopt(plan *recovery.Plan) {
	known := map[string]*segfile.Segment{}
	if old := p.segments.Load(); old != nil {
		for _, seg := range *old {
			known[seg.Path()] = seg
		}
	}
	p.dir.GapsBelow.Store(plan.GapsBelow)
	list := make([]*segfile.Segment, len(plan.Segments))
	for i, planned := range plan.Segments {
		path := p.dir.File(planned.Base, planned.Suffix)
		if list[i] = known[path]; list[i] == nil {
			list[i] = p.dir.Segment(planned.Base, planned.Suffix)
		}
		delete(known, path)
		switch {
		case i+1 < len(list):
			list[i].Rolled(plan.Segments[i+1].Base)
		case plan.Short:
			list[i].Rolled(plan.End.Offset)
		default:
			list[i].Grow(plan.End.Position)
		}
	}
	p.segments.Store(&list)
	p.end.Store(plan.End.Offset)
	p.durable.Store(min(plan.Durable, plan.End.Offset))
	p.start.Store(plan.Start)
	for _, gone := range known {
		gone.Close()
	}
}

// Close makes all that was appended durable, and releases everything. A failed
// partition returns its failure, and leaves its recovery point where it was.
func (p *Partition) Close() error {
	p.mu.Lock()
	wasClosed := p.closed.Swap(true)
	p.mu.Unlock()
	if wasClosed {
		return nil
	}
	p.wakeReaders()
	var err error
	if p.watch != nil {
		p.watch.mu.Lock()
		defer p.watch.mu.Unlock()
	} else {
		p.stopUpkeep()
		err = p.closeFiles()
	}
	for _, seg := range *p.segments.Load() {
		seg.Close()
	}
	return err
}

func (p *Partition) closeFiles() error {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	p.mu.Lock()
	p.trim()
	p.mu.Unlock()

	err := p.sync(true)
	if err == nil {
		p.sealActive(true)
		err = p.name(p.saveState())
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.rolled {
		vfs.CloseQuietly(r.writer)
	}
	if p.parent != nil {
		vfs.CloseQuietly(p.parent)
	}
	if p.writer != nil {
		err = errors.Join(err, p.name(p.writer.Close()))
	}
	p.rolled, p.parent, p.writer = nil, nil, nil
	return err
}
