package cli

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

type fromKind int

const (
	fromOldest fromKind = iota
	fromNewest
	fromOffset
	fromTime
)

// fromFlag is where reading starts.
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

func (f *fromFlag) String() string { return f.text }
func (*fromFlag) Type() string     { return "START" }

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
			return fromFlag{}, errors.New("an offset is not negative; for the newest records use --last")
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

var ageSyntax = regexp.MustCompile(`^(?:(\d{1,5})d)?(\d.*)?$`)

// parseAge is time.ParseDuration with leading days and without a sign.
func parseAge(text string) (time.Duration, bool) {
	m := ageSyntax.FindStringSubmatch(text)
	if m == nil || text == "" {
		return 0, false
	}
	days, _ := strconv.Atoi(m[1]) // 0 when there are none
	age := time.Duration(days) * 24 * time.Hour
	if m[2] == "" {
		return age, true
	}
	rest, err := time.ParseDuration(m[2])
	return age + rest, err == nil && rest <= math.MaxInt64-age
}
