package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/furrow/furrow/log"
)

type fromKind int

const (
	fromOldest fromKind = iota
	fromNewest
	fromOffset
	fromTime
)

const startHelp = `START is oldest, newest, an offset, an RFC 3339 time, a date (local midnight),
or an age such as 15m, 2h or 7d.`

// fromFlag is a place in a log, such as where reading starts.
type fromFlag struct {
	text   string // empty if not given
	kind   fromKind
	offset int64
	time   time.Time
}

func (f *fromFlag) Set(text string) (err error) {
	*f, err = parseFrom(text, time.Now())
	return err
}

func (f *fromFlag) String() string  { return f.text }
func (*fromFlag) Type() string      { return "START" }
func (*fromFlag) choices() []string { return []string{"oldest", "newest"} }

// parseFrom takes an age back from now, and a time without a zone in now's zone.
func parseFrom(text string, now time.Time) (fromFlag, error) {
	switch text {
	case "oldest":
		return fromFlag{text: text, kind: fromOldest}, nil
	case "newest":
		return fromFlag{text: text, kind: fromNewest}, nil
	}
	if offset, err := strconv.ParseInt(text, 10, 64); err == nil {
		if offset < 0 {
			return fromFlag{}, errors.New("an offset is not negative; for the newest records, consume has --last")
		}
		return fromFlag{text: text, kind: fromOffset, offset: offset}, nil
	}
	if age, ok := parseAge(text); ok {
		return fromFlag{text: text, kind: fromTime, time: now.Add(-age)}, nil
	}
	// RFC 3339 allows a space for the T, and lower case.
	stamp := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, stamp, now.Location()); err == nil {
			return fromFlag{text: text, kind: fromTime, time: t}, nil
		}
	}
	return fromFlag{}, errors.New("want oldest, newest, an offset, a time (2025-03-01T09:30:00Z), a date (2025-03-01) or an age (15m, 2h, 7d)")
}

// check refuses an offset for several partitions at once.
func (f *fromFlag) check(flag, topic string, partitions []*log.Partition) error {
	if f.kind != fromOffset {
		return nil
	}
	return requireOnePartition(flag, f.offset, topic, len(partitions))
}

// offsetIn returns the place in a partition with those bounds. For a time that no
// record has reached, that is the end.
func (f *fromFlag) offsetIn(p *log.Partition, start, end int64) (int64, error) {
	switch f.kind {
	case fromOldest:
		return start, nil
	case fromOffset:
		if f.offset < start || f.offset > end {
			return 0, outOfRange(p, f.offset, start, end)
		}
		return f.offset, nil
	case fromTime:
		if offset, err := p.OffsetAt(f.time); !errors.Is(err, log.ErrNotFound) {
			return min(offset, end), err
		}
	}
	return end, nil
}

func outOfRange(p *log.Partition, offset, start, end int64) error {
	return fmt.Errorf("offset %d is out of range: partition %d starts at %d and ends at %d", offset, p.ID(), start, end)
}
