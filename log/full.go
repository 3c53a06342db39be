package log

// FullPolicy says what an append does that would take the store over
// [Options.MaxBytes].
type FullPolicy int

const (
	// Refuse fails the append with [ErrFull].
	Refuse FullPolicy = iota

	// DropOldest deletes the store's oldest segments, of any topic without
	// [Config.NeverDrop], until the append fits, and counts them in
	// [PartitionStats.Dropped]. An append that would not fit even with all of those
	// gone drops nothing, and fails with [ErrFull].
	DropOldest
)
