// Package quota limits a rate, in bytes or records a second.
//
// The rule is Kafka's: with an observed rate O over a window W and a limit T,
// wait (O − T) / T × W, which brings the rate down to the limit. So 100 MB in
// 5 s against 10 MB/s waits 5 s.
//
// Unlike a broker, a quota does not let unused time be saved up for a burst, so
// it holds over short runs too. The window opens when the quota is made. A pause
// of more than 50 ms counts only toward the one use that follows it, and a pause
// of 10 s or more counts for nothing.
package quota

import (
	"context"
	"slices"
	"time"
)

// Quota is a limit on the total rate of all who share it. It is safe for
// concurrent use. A nil or zero Quota limits nothing.
type Quota struct {
	meters []*meter
}

// Bytes returns a quota of so many bytes a second. Producers, readers and
// consumers count a record's key, value and headers, before compression. With a
// limit that is not above zero there is none, and Bytes returns nil.
func Bytes(perSecond float64) *Quota { return newQuota(perSecond, true) }

// Records returns a quota of so many records a second. With a limit that is not
// above zero there is none, and Records returns nil.
func Records(perSecond float64) *Quota { return newQuota(perSecond, false) }

func newQuota(perSecond float64, ofBytes bool) *Quota {
	if perSecond > 0 {
		return &Quota{[]*meter{{perSecond: perSecond, ofBytes: ofBytes, opened: time.Now()}}}
	}
	return nil
}

// All returns a quota that counts each use once against every one of quotas, and
// waits for the slowest. They may be nil, and may be in use elsewhere too.
func All(quotas ...*Quota) *Quota {
	var meters []*meter
	for _, q := range quotas {
		if q == nil {
			continue
		}
		for _, m := range q.meters {
			if !slices.Contains(meters, m) {
				meters = append(meters, m)
			}
		}
	}
	if meters == nil {
		return nil
	}
	return &Quota{meters}
}

// Count counts a use, and returns how long the caller should wait. A use of
// nothing, or of less, only asks how long the earlier ones still have to wait.
func (q *Quota) Count(records, bytes int) time.Duration {
	if q == nil {
		return 0
	}
	var delay time.Duration
	for _, m := range q.meters {
		amount := records
		if m.ofBytes {
			amount = bytes
		}
		delay = max(delay, m.count(amount))
	}
	return delay
}

// Wait counts a use, and waits for as long as [Quota.Count] says. If ctx ends
// first it returns ctx's error, and the use stays counted. It holds no lock
// while it waits.
func (q *Quota) Wait(ctx context.Context, records, bytes int) error {
	delay := q.Count(records, bytes)
	if delay == 0 {
		return nil
	}
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
