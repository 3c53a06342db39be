package schedule

import (
	"crypto/rand"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/furrow/furrow/log"
)

// Entry is a record that is to be appended to a topic later.
type Entry struct {
	// ID is optional, and has at most 1,024 bytes of UTF-8. A pending entry with the
	// same ID is replaced. A recurring entry without one is given a random ID.
	ID string

	// At is when the record is due, from 1970 to 2261. A time that has passed means at
	// once. A recurring entry is first due at its first occurrence from At on. Only it may
	// leave At zero, which means now.
	At time.Time

	// Cron, if set, makes the entry recur. It has crontab's five fields, or six with
	// the second first, or is one of "@hourly", "@daily", "@weekly", "@monthly",
	// "@yearly" and "@every 90s". It is in UTC, unless it begins with a zone, as in
	// "CRON_TZ=Europe/Berlin 30 2 * * *".
	//
	// When daylight saving time skips a time of day, the entry is due at the moment of the
	// change. When it repeats one, the entry is due the first time. An expression for
	// every hour follows the real hours.
	Cron string

	// Topic must exist. The record is routed as by [log.Topic.Append].
	Topic string

	// Record is what arrives. A zero Time becomes the time of delivery or, if the entry
	// recurs, that of the occurrence.
	Record log.Record

	// Missed is for a recurring entry. The default is [DeliverOnce].
	Missed MissedPolicy
}

// MissedPolicy says what becomes of the occurrences that a recurring entry has missed,
// as during an outage.
type MissedPolicy int

const (
	// DeliverOnce delivers the first of them, which stands for all.
	DeliverOnce MissedPolicy = iota

	// DeliverAll delivers each of them, in order.
	DeliverAll

	// SkipLate leaves out those that are more than a minute late.
	SkipLate
)

const (
	maxIDBytes = 1024
	skipAfter  = time.Minute

	// never is later than any entry. Like all of this package's times that are
	// integers, it is in Unix nanoseconds.
	never int64 = math.MaxInt64
)

var endOfTime = time.Date(2262, 1, 1, 0, 0, 0, 0, time.UTC)

func checkID(id string) error {
	if len(id) > maxIDBytes {
		return fmt.Errorf("%w: the ID has %d bytes, and may have %d", log.ErrTooLarge, len(id), maxIDBytes)
	}
	if !utf8.ValidString(id) {
		return fmt.Errorf("%w: the ID %q is not UTF-8", log.ErrInvalid, id)
	}
	return nil
}

// checkSize refuses a record that a full store of that cap could neither deliver nor copy
// forward, and that would then keep all later entries from being freed.
func checkSize(rec *log.Record, maxBytes int64) error {
	if size, limit := sizeOf(rec), maxBytes/100; maxBytes > 0 && size > limit {
		return fmt.Errorf("%w: the record has about %d bytes, and may have %d, a hundredth of MaxBytes", log.ErrTooLarge, size, limit)
	}
	return nil
}

// newItem checks all of e that does not depend on its topic.
func newItem(e *Entry, now time.Time, crons cronCache) (item, error) {
	if err := checkID(e.ID); err != nil {
		return item{}, err
	}
	switch {
	case e.Topic == "":
		return item{}, fmt.Errorf("%w: the entry has no Topic", log.ErrInvalid)
	case e.Missed < DeliverOnce || e.Missed > SkipLate:
		return item{}, fmt.Errorf("%w: Missed is %d, which is no policy", log.ErrInvalid, e.Missed)
	case e.At.IsZero() && e.Cron == "":
		return item{}, fmt.Errorf("%w: the entry has neither At nor Cron", log.ErrInvalid)
	case !e.At.IsZero() && (e.At.Unix() < 0 || e.At.Unix() >= endOfTime.Unix()): // Before overflows at the largest Unix times
		return item{}, fmt.Errorf("%w: At is %v, and must be from 1970 to 2261", log.ErrInvalid, e.At)
	}
	it := item{id: e.ID, topic: e.Topic, cron: e.Cron, missed: e.Missed, record: e.Record, ref: ref{origin: noOrigin}}
	if e.Cron == "" {
		it.setDue(e.At.UnixNano())
		return it, nil
	}
	r, err := crons.parse(e.Cron)
	if err != nil {
		return item{}, err
	}
	if e.At.IsZero() {
		it.setDue(r.after(now.UnixNano(), now.UnixNano()))
	} else {
		it.setDue(r.after(e.At.UnixNano(), e.At.UnixNano()-1))
	}
	if it.due == never {
		return item{}, fmt.Errorf("%w: cron expression %q is never due", log.ErrInvalid, e.Cron)
	}
	if it.id == "" {
		it.id = rand.Text()
	}
	return it, nil
}

// item is an entry as it is stored. Its ref has the time of the next attempt, which is
// later than due only after a failure.
type item struct {
	ref
	due      int64
	failures int

	id, topic, cron string
	missed          MissedPolicy
	record          log.Record
}

func (it *item) setDue(due int64) { it.at, it.due, it.failures = due, due, 0 }

func (it *item) entry() Entry {
	return Entry{ID: it.id, At: time.Unix(0, it.at), Cron: it.cron, Topic: it.topic, Record: it.record, Missed: it.missed}
}
