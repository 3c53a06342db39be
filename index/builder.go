package index

// Builder applies Kafka's rule for which batches get an entry, so that its
// output equals Kafka's byte for byte. Its fields are its whole state: store
// them to go on later. It is not safe for concurrent use.
type Builder struct {
	Interval int64 // a batch gets an entry when it starts more than this many bytes after Position

	Position      int64 // of the last batch with an entry
	MaxTimestamp  int64 // the largest so far, or -1
	MaxOffset     int64 // the last offset of the first batch that reached it
	LastTimestamp int64 // in the last time entry, or -1
}

// NewBuilder returns the Builder for an empty segment. Kafka's default
// interval is 4096.
func NewBuilder(interval int64) Builder {
	return Builder{Interval: interval, MaxTimestamp: -1, LastTimestamp: -1}
}

// Observe takes note of the segment's next batch, and reports whether it is
// due an entry. If so, call [Builder.AppendOffset] and [Builder.AppendTime].
func (b *Builder) Observe(position, lastOffset, maxTimestamp int64) (due bool) {
	if maxTimestamp > b.MaxTimestamp {
		b.MaxTimestamp, b.MaxOffset = maxTimestamp, lastOffset
	}
	return position-b.Position > b.Interval
}

// AppendOffset appends the entry for the batch just observed.
func (b *Builder) AppendOffset(x Offsets, position, lastOffset int64) Offsets {
	b.Position = position
	return be.AppendUint32(be.AppendUint32(x, uint32(lastOffset)), uint32(position))
}

// AppendTime appends an entry for the largest timestamp, unless it has one.
// Call it once more when the segment is closed.
func (b *Builder) AppendTime(x Times) Times {
	if b.MaxTimestamp <= b.LastTimestamp {
		return x
	}
	b.LastTimestamp = b.MaxTimestamp
	return be.AppendUint32(be.AppendUint64(x, uint64(b.MaxTimestamp)), uint32(b.MaxOffset))
}
