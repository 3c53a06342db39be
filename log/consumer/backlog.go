package consumer

import "slices"

// parked is all that is kept of a record that waits outside memory.
type parked struct{ offset, rank int64 }

// backlog is a lane's parked records, in order. They follow all of its tasks. The
// methods that only read allow a nil backlog.
type backlog struct {
	items  []parked
	start  int  // the items before it have been taken
	step   int  // how many to read again next time
	listed bool // for the stream's reloader
}

func (b *backlog) all() []parked {
	if b == nil {
		return nil
	}
	return b.items[b.start:]
}

func (b *backlog) isEmpty() bool { return len(b.all()) == 0 }

func (b *backlog) pushBack(p parked) { b.items = append(b.items, p) }

func (b *backlog) pushFront(items []parked) {
	if len(items) <= b.start {
		b.start -= len(items)
		copy(b.items[b.start:], items)
	} else {
		b.items, b.start = slices.Replace(b.items, 0, b.start, items...), 0
	}
}

// remove takes out the ith record.
func (b *backlog) remove(i int) {
	all := b.all()
	copy(all[1:], all[:i])
	b.start++
	if b.start > len(b.items)/2 {
		b.items, b.start = slices.Clone(b.all()), 0
	}
}
