package cli

import (
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"4096": 4096, "010": 10, "64k": 65536, "64KiB": 65536, "64 KB": 64000, "1.5MiB": 3 << 19, "1G": 1 << 30, "7B": 7,
	} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("parseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
		if got, err := parseSize(exactSize(want)); got != want || err != nil {
			t.Errorf("%d is spelled %q, which reads as %d, %v", want, exactSize(want), got, err)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1.5", "1,5M", "1e3", "12 parsecs", "99999999999GiB"} {
		if got, err := parseSize(text); err == nil {
			t.Errorf("parseSize(%q) = %d, want an error", text, got)
		}
	}
}

func TestParseFrom(t *testing.T) {
	now := time.Date(2025, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"15m":                         "2025-03-10T09:45:00Z",
		"7d":                          "2025-03-03T10:00:00Z",
		"1d1.5h":                      "2025-03-09T08:30:00Z",
		"2025-03-01":                  "2025-02-28T22:00:00Z",
		"2025-03-01 09:30":            "2025-03-01T07:30:00Z",
		"2025-03-01t09:30:00.25z":     "2025-03-01T09:30:00.25Z",
		"2025-03-01 09:30:00-05:00":   "2025-03-01T14:30:00Z",
		"2025-03-01T09:30:15.5+02:00": "2025-03-01T07:30:15.5Z",
	} {
		got, err := parseFrom(text, now)
		if err != nil || got.kind != fromTime || got.time.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("parseFrom(%q) = %+v, %v; want %s", text, got, err, want)
		}
	}
	if got, err := parseFrom("9007199254740993", now); err != nil || got.kind != fromOffset || got.offset != 1<<53+1 {
		t.Errorf("large offset: got %+v, %v", got, err)
	}
	for _, text := range []string{"", "-1", "-15m", "d", "01/02/2025", "2025-13-01", "9223372036854775808", "999999d", "99999d2000000h"} {
		if got, err := parseFrom(text, now); err == nil {
			t.Errorf("parseFrom(%q) = %+v, want an error", text, got)
		}
	}
}

func TestExactAgeReadsBack(t *testing.T) {
	for want, age := range map[string]time.Duration{
		"7d": 168 * time.Hour, "25h": 25 * time.Hour, "10m": 10 * time.Minute, "1h30m": 90 * time.Minute, "1m30s": 90 * time.Second,
		"10s": 10 * time.Second, "1.5µs": 1500,
	} {
		if got, ok := parseAge(want); exactAge(age) != want || got != age || !ok {
			t.Errorf("%v is spelled %q, and %q reads as %v", age, exactAge(age), want, got)
		}
	}
}
