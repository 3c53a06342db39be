package log

import (
	"context"
	"time"

	"github.com/furrow/furrow/log/quota"
)

// payloadBytes is what a record counts for in a quota.
func payloadBytes(rec *Record) int {
	n := len(rec.Key) + len(rec.Value)
	for _, h := range rec.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

// readPace holds a reader to its quota. Records that are read again after a
// cancelled wait are not counted again, or a caller whose deadlines are shorter
// than the wait would never get them.
type readPace struct {
	quota   *quota.Quota
	counted int64     // the records below this offset have been counted
	due     time.Time // and may be handed over then
}

func (p *readPace) count(recs []Record) {
	records, bytes := 0, 0
	for i := range recs {
		if recs[i].Offset >= p.counted {
			records, bytes, p.counted = records+1, bytes+payloadBytes(&recs[i]), recs[i].Offset+1
		}
	}
	if records > 0 {
		delay := p.quota.Count(records, bytes)
		p.due = time.Now().Add(delay)
	}
}

func (p *readPace) wait(ctx context.Context, recs []Record) error {
	p.count(recs)
	if !sleep(ctx, time.Until(p.due), nil) {
		return ctx.Err()
	}
	return nil
}

// sleep reports whether d has passed before ctx ended or stop was closed.
func sleep(ctx context.Context, d time.Duration, stop <-chan struct{}) bool {
	if d <= 0 {
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
	case <-stop:
	}
	return false
}
