package statuspage

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxSamples = 120
	sampleGap  = time.Second      // at least, between two samples
	sampleAge  = 15 * time.Minute // at most
)

type sample struct {
	at    time.Time
	value float64
}

// series is samples, oldest first.
type series []sample

// add returns the series with a new sample, and without those that are too old.
func (s series) add(at time.Time, value int64) series {
	if len(s) > 0 && at.Sub(s[len(s)-1].at) < sampleGap {
		return s
	}
	for len(s) >= maxSamples || len(s) > 0 && at.Sub(s[0].at) > sampleAge {
		s = s[1:]
	}
	return append(slices.Clip(s), sample{at, float64(value)})
}

// rates returns by how much a second the series has risen up to each sample. A fall, as after
// a truncation, counts as nothing.
func (s series) rates() (rates series) {
	for i := 1; i < len(s); i++ {
		rate := max(s[i].value-s[i-1].value, 0) / s[i].at.Sub(s[i-1].at).Seconds()
		if i == 1 {
			rates = append(rates, sample{s[0].at, rate})
		}
		rates = append(rates, sample{s[i].at, rate})
	}
	return rates
}

// plot is a series as the points of an SVG line, in a box of 120 by 24 whose floor is zero.
type plot struct {
	Points string // empty without two samples
	Last   string
	Peak   string
	Span   time.Duration
}

func (s series) plot() plot {
	if len(s) < 2 {
		return plot{}
	}
	first, last, peak := s[0], s[len(s)-1], 0.0
	for _, p := range s {
		peak = max(peak, p.value)
	}
	span := last.at.Sub(first.at)
	var points strings.Builder
	for _, p := range s {
		x := 120 * p.at.Sub(first.at).Seconds() / span.Seconds()
		y := 23 - 22*p.value/max(peak, 1)
		fmt.Fprintf(&points, "%.1f,%.1f ", x, y)
	}
	return plot{strings.TrimSpace(points.String()), figure(last.value), figure(peak), span.Round(time.Second)}
}

func figure(v float64) string {
	if v < 9.95 {
		return fmt.Sprintf("%.2g", v)
	}
	return count(int64(v + 0.5))
}
