package statuspage

import (
	"bytes"
	"iter"

	"github.com/furrow/furrow/log"
)

// walk reads a page of records from partitions in turn. The parameters "step" and "at" say
// with which of them, and at what offset, the last page has stopped.
type walk struct {
	*request
	topic      *log.Topic
	partitions []*log.Partition

	first   func(*log.Partition) (int64, error) // where to read forward from; nil reads backward from the end
	key     []byte                              // if not nil, only its records
	oneEach bool                                // only one record of each partition

	found listing
}

type listing struct {
	Rows       []row
	Problems   []string // why some records could not be read
	Next       string
	Unfinished bool // the work ran out before the page was full
}

func (w *walk) run() (listing, error) {
	step, err := w.index("step", len(w.partitions))
	if err != nil {
		return listing{}, err
	}
	at, err := w.number("at", log.Newest)
	if err != nil {
		return listing{}, err
	}
	for ; step < len(w.partitions); step++ {
		p := w.partitions[step]
		if at == log.Newest && w.first != nil {
			at, err = w.first(p)
		}
		if err != nil {
			return listing{}, err
		}
		next, more := w.read(p, at)
		if more {
			w.found.Next = w.with("step", step, "at", next)
			break
		}
		at = log.Newest
		if step+1 < len(w.partitions) && w.done() {
			w.found.Next = w.with("step", step+1, "at", "")
			break
		}
	}
	w.found.Unfinished = w.found.Next != "" && len(w.found.Rows) < pageRows
	return w.found, nil
}

func (w *walk) done() bool {
	return len(w.found.Rows) >= pageRows || len(w.found.Problems) >= pageRows || w.spent()
}

// read lists p's records from an offset. If it has to stop early, it returns that of the next one.
func (w *walk) read(p *log.Partition, from int64) (next int64, more bool) {
	stop := false
	for rec, err := range w.source(p, from) {
		if err != nil {
			w.found.Problems = append(w.found.Problems, err.Error())
			break
		}
		if stop {
			return rec.Offset, true
		}
		w.charge(rec)
		if w.key == nil || rec.Key != nil && bytes.Equal(rec.Key, w.key) {
			w.found.Rows = append(w.found.Rows, rowOf(w.topic.Name(), p, rec, rowBytes))
		}
		if w.oneEach {
			break
		}
		stop = w.done()
	}
	return 0, false
}

func (w *walk) source(p *log.Partition, from int64) iter.Seq2[log.Record, error] {
	switch {
	case w.first != nil:
		return p.Records(from)
	case w.key != nil && w.topic.Config().KeyIndex:
		return w.history(p, from)
	}
	return p.Backward(from, log.ReadOptions{OnDamage: func(damage *log.CorruptError) bool {
		if len(w.found.Problems) >= pageRows {
			return false
		}
		w.found.Problems = append(w.found.Problems, damage.Error())
		return true
	}})
}

// history is [log.Partition.History] from an offset back.
func (w *walk) history(p *log.Partition, from int64) iter.Seq2[log.Record, error] {
	return func(yield func(log.Record, error) bool) {
		for rec, err := range p.History(w.key) {
			shownBefore := err == nil && from != log.Newest && rec.Offset > from
			if w.ctx.Err() != nil || !shownBefore && !yield(rec, err) {
				return
			}
		}
	}
}
