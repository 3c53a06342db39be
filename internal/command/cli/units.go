package cli

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]*)$`)

// sizeUnits follows dd and head: K and KiB are 1024, KB is 1000.
var sizeUnits = map[string]int64{
	"": 1, "b": 1,
	"k": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

func parseSize(text string) (int64, error) {
	if m := sizeSyntax.FindStringSubmatch(strings.ToLower(text)); m != nil && sizeUnits[m[2]] != 0 {
		size, _ := new(big.Rat).SetString(m[1]) // the syntax admits only decimals
		size.Mul(size, big.NewRat(sizeUnits[m[2]], 1))
		if size.IsInt() && size.Num().IsInt64() {
			return size.Num().Int64(), nil
		}
	}
	return 0, errors.New("want a whole number of bytes, such as 4096, 64KiB, 1.5MiB or 100MB")
}

// exactSize spells n so that parseSize gives it back.
func exactSize(n int64) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return fmt.Sprintf("%d%s", n, unit)
}

func roughSize(n int64) string {
	if n == 0 {
		return "0 B"
	}
	size, unit := max(float64(n)/1024, 0.1), "KiB" // something must not look like nothing
	for _, larger := range []string{"MiB", "GiB", "TiB"} {
		if size < 1024 {
			break
		}
		size, unit = size/1024, larger
	}
	return fmt.Sprintf("%.1f %s", size, unit)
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

// exactAge spells d so that parseAge gives it back.
func exactAge(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= day && d%day == 0 && d/day < 100_000 {
		return fmt.Sprintf("%dd", d/day)
	}
	text := d.String()
	if d >= time.Minute && d%time.Minute == 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if d >= time.Hour && d%time.Hour == 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func roughTime(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return fmt.Sprintf("%.1f µs", d.Seconds()*1e6)
	case d < time.Second:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1e3)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func recordCount(n int64) string { return counted(n, "record") }
