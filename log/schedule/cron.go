package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/furrow/furrow/log"
)

const maxCronBytes = 1024

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// recurrence is a parsed cron expression: an interval, or else fields in a zone.
type recurrence struct {
	every  time.Duration
	fields *cron.SpecSchedule // in UTC, which stands for the zone's wall clock
	zone   *time.Location
}

// cronCache spares a batch of entries from loading the same zone for each.
type cronCache map[string]recurrence

func (c cronCache) parse(text string) (recurrence, error) {
	if r, ok := c[text]; ok {
		return r, nil
	}
	if len(text) > maxCronBytes {
		return recurrence{}, fmt.Errorf("%w: the cron expression has %d bytes, and may have %d", log.ErrTooLarge, len(text), maxCronBytes)
	}
	r, err := parseCron(text)
	if err != nil {
		return recurrence{}, fmt.Errorf("%w: cron expression %q: %w", log.ErrInvalid, text, err)
	}
	c[text] = r
	return r, nil
}

// parseCron reads the zone and the interval itself, because the parser panics at a zone
// with nothing after it, and rounds an interval down to seconds, which would be early.
func parseCron(text string) (r recurrence, err error) {
	words := strings.Fields(text)
	r.zone = time.UTC
	if len(words) > 0 && (strings.HasPrefix(words[0], "TZ=") || strings.HasPrefix(words[0], "CRON_TZ=")) {
		_, name, _ := strings.Cut(words[0], "=")
		if name == "" {
			return r, errors.New("the time zone has no name")
		}
		r.zone, err = time.LoadLocation(name)
		if err != nil {
			return r, fmt.Errorf("time zone %q: %w", name, err)
		}
		words = words[1:]
	}
	text = strings.Join(words, " ")
	if strings.Contains(text, "=") {
		return r, errors.New("only one time zone may come first, as CRON_TZ=Europe/Berlin")
	}
	if interval, ok := strings.CutPrefix(text, "@every "); ok {
		r.every, err = time.ParseDuration(interval)
		if err == nil && r.every < time.Millisecond {
			err = errors.New("the interval is less than a millisecond")
		}
		return r, err
	}
	parsed, err := cronParser.Parse(text)
	if err != nil {
		return r, err
	}
	f, ok := parsed.(*cron.SpecSchedule)
	if !ok || min(f.Second, f.Minute, f.Hour, f.Dom, f.Month, f.Dow) == 0 {
		return r, errors.New("a field is empty")
	}
	f.Location = time.UTC
	r.fields = f
	return r, nil
}

// after returns the first occurrence that is later than t, or never. An interval counts
// from start, which is itself an occurrence.
func (r recurrence) after(start, t int64) int64 {
	var next time.Time
	switch {
	case r.every == 0:
		next = r.firstFrom(time.Unix(0, t+1))
	case t < start:
		return start
	default:
		next = time.Unix(0, t-(t-start)%int64(r.every)).Add(r.every)
	}
	if next.IsZero() || !next.Before(endOfTime) {
		return never
	}
	return next.UnixNano()
}

// firstFrom returns the first occurrence at t or later, or the zero time. It goes through
// the zone's periods, in each of which the wall clock runs evenly.
func (r recurrence) firstFrom(t time.Time) time.Time {
	const allHours = 1<<24 - 1
	isTimeOfDay := r.fields.Hour&allHours != allHours
	for {
		start, end := t.In(r.zone).ZoneBounds()
		if !end.IsZero() && !end.After(t) { // as on the last day of a leap year, beyond the zone's table
			end = t.Add(time.Hour)
		}
		offset := r.offsetAt(t)
		if isTimeOfDay && !start.IsZero() {
			shift := offset - r.offsetAt(start.Add(-1))
			if shift > 0 && t.Equal(start) && r.firstOnWall(start.Add(offset-shift)).Before(start.Add(offset)) {
				return start // the clocks have skipped it
			}
			if repeatedUntil := start.Add(-shift); t.Before(repeatedUntil) {
				t = repeatedUntil
			}
		}
		next := r.firstOnWall(t.Add(offset)).Add(-offset)
		if !next.Before(endOfTime) {
			return time.Time{}
		}
		if end.IsZero() || next.Before(end) {
			return next
		}
		t = end
	}
}

func (r recurrence) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(r.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// firstOnWall returns the first reading of the wall clock, from t on, that the fields match.
// If there is none, it returns one beyond the end of time.
func (r recurrence) firstOnWall(t time.Time) time.Time {
	// Next looks five years ahead, and leap days can be eight apart.
	for _, years := range []int{0, 4} {
		if next := r.fields.Next(t.UTC().AddDate(years, 0, 0).Add(-1)); !next.IsZero() {
			return next
		}
	}
	return endOfTime.AddDate(1, 0, 0)
}

// occur says whether a recurring item that is due is to be delivered, and when it is due next.
func (r recurrence) occur(it *item, now int64) (deliver bool, next int64) {
	missedUntil := now - int64(skipAfter)
	switch {
	case it.missed == DeliverOnce:
		return true, r.after(it.due, max(it.due, now))
	case it.missed == SkipLate && it.due < missedUntil:
		return false, r.after(it.due, missedUntil-1)
	}
	return true, r.after(it.due, it.due)
}
