package consumer

import "github.com/google/btree"

// queue is lanes whose first task may start. The oldest goes first, which keeps
// the committed offset moving and is fair to all partitions.
type queue struct {
	owner   *worker                // nil if any worker may take from it
	classes []*btree.BTreeG[*lane] // by class, and then by rank
	load    load
	alarm   alarm // for a batch that is not full
}

// first returns a class's oldest lane, or nil if it has none.
func (q *queue) first(class int) *lane {
	l, _ := q.classes[class].Min()
	return l
}

// oldest returns nil if the queue is empty.
func (q *queue) oldest() (oldest *lane) {
	for class := range q.classes {
		if l := q.first(class); l != nil && (oldest == nil || l.rank < oldest.rank) {
			oldest = l
		}
	}
	return oldest
}

func (q *queue) each(visit func(*lane)) {
	for _, lanes := range q.classes {
		lanes.Ascend(func(l *lane) bool {
			visit(l)
			return true
		})
	}
}

func (q *queue) add(l *lane) {
	const degree = 16
	for len(q.classes) <= l.stream.class {
		q.classes = append(q.classes, btree.NewG(degree, func(a, b *lane) bool { return a.rank < b.rank }))
	}
	l.queue, l.rank = q, l.head.rank
	q.classes[l.stream.class].ReplaceOrInsert(l)
	q.load.add(l.load.records, l.load.bytes)
}

func (q *queue) remove(l *lane) {
	q.classes[l.stream.class].Delete(l)
	q.load.add(-l.load.records, -l.load.bytes)
	l.queue = nil
}
