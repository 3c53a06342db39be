package cli

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/furrow/furrow/log"
)

// errEnough means that --count is reached.
var errEnough = errors.New("enough records")

// printer writes records up to a limit. It is for one goroutine at a time.
type printer struct {
	writer interface {
		Write(partition int, rec *log.Record) error
		Flush() error
	}
	limit   int64
	printed atomic.Int64 // read by the progress line
}

func (p *printer) printAll(ctx context.Context, cursors []*cursor, follow bool, out output) error {
	if p.limit == 0 {
		return nil
	}
	err := mergeByTime(ctx, cursors, p.print)
	if err == nil && follow {
		if err = p.writer.Flush(); err == nil {
			err = followAll(ctx, cursors, p, out)
		}
	}
	// The records before a damaged one are printed too.
	if flushErr := p.writer.Flush(); err == nil || errors.Is(err, errEnough) {
		return flushErr
	}
	return err
}

// print returns errEnough with the last record wanted, not at the one after,
// which may never come.
func (p *printer) print(partition int, rec *log.Record) error {
	if err := p.writer.Write(partition, rec); err != nil {
		return err
	}
	if p.printed.Add(1) == p.limit {
		return errEnough
	}
	return nil
}
