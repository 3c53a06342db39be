package partition

// Retain implements space.Tenant.
func (p *Partition) Retain() bool {
	if !p.Drains() {
		return false
	}
	before := (*p.segments.Load())[0]
	_, _ = p.retain() // the background reports a failure
	return (*p.segments.Load())[0] != before
}

// Drains implements space.Tenant.
func (p *Partition) Drains() bool {
	s := p.settings.Load()
	return s.UntilConsumed || s.RetainAge > 0
}

// Roll ends the active segment, unless it is empty, and returns the next offset.
func (p *Partition) Roll() (next int64, err error) {
	err = p.change(func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		next = p.next
		return p.rollNow()
	})
	return next, err
}

// Bytes returns the size of the batches in all the segments.
func (p *Partition) Bytes() (total int64) {
	for _, seg := range *p.segments.Load() {
		span, _ := seg.Span() // a missing segment has no bytes
		total += span.End
	}
	return total
}

// ReportUpkeep records how the work has ended that the partition's owner does in place
// of compaction.
func (p *Partition) ReportUpkeep(err error) {
	p.troubleMu.Lock()
	defer p.troubleMu.Unlock()
	if err != nil && p.compactionTrouble.err == nil {
		p.dir.Logger.Warn("cannot shorten the log of groups' progress; will keep trying", "partition", p.String(), "error", err)
	}
	p.compactionTrouble.err = err
}
