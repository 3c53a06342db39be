package state

import (
	"errors"
	"fmt"
	"sync"

	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
)

// Tail follows a state partition that another process may be writing, and reads each
// record once. The zero Tail is ready, and it is safe for concurrent use.
type Tail struct {
	mu     sync.Mutex // guards the rest, and is held while reading
	log    *view.View // nil unless table is what it holds below the reader
	reader *view.Reader
	table  *Table
}

// View calls read with the table that log holds now, which it must not keep.
func (t *Tail) View(log *view.View, read func(*Table)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.log != log {
		t.restart(log)
	}
	if err := t.catchUp(); err != nil {
		t.log = nil
		return err
	}
	read(t.table)
	return nil
}

func (t *Tail) restart(log *view.View) {
	t.log, t.table = log, NewTable()
	t.reader = log.NewReader(view.Oldest, view.ReadOptions{Reuse: true})
}

func (t *Tail) catchUp() error {
	for {
		recs, err := t.reader.Poll()
		// The writer has made a snapshot meanwhile, or a recovery has taken records back.
		if errors.Is(err, logerr.ErrOutOfRange) || errors.Is(err, logerr.ErrTruncated) {
			t.restart(t.log)
			continue
		}
		if len(recs) == 0 {
			return err
		}
		for i := range recs {
			if err := t.table.Apply(recs[i]); err != nil {
				return fmt.Errorf("%v: offset %d: %w", t.log, recs[i].Offset, err)
			}
		}
	}
}

// Read returns the table that a state partition holds.
func Read(log *view.View) (*Table, error) {
	var t Tail
	t.restart(log)
	if err := t.catchUp(); err != nil {
		return nil, err
	}
	return t.table, nil
}
