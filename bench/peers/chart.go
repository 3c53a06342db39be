package main

import (
	"fmt"
	"math"
	"strings"
)

// These have enough contrast on both white and black, so the chart needs no
// background and no knowledge of the page's theme.
const (
	ink  = "#737c87"
	grey = "#8b949e"
	blue = "#2f81f7"
)

const (
	panelWidth, panelMargin = 430, 52
	labelWidth, barWidth    = 140, 205
	rowHeight               = 22
)

// charted is the chart's panels, two to a line.
var charted = [][2]struct{ work, title string }{
	{{"durable-64-on-64", "Durable append, 64 writers on 64 partitions"}, {"durable-64-on-1000", "Durable append, 64 writers on 1,000 partitions"}},
	{{"durable-1", "Durable append, one writer"}, {"durable-64", "Durable append, 64 writers on one partition"}},
	{{"append-1", "Unsynced append, one at a time"}, {"scan-owned-1", "Scan of single appends"}},
}

// panel is a work with what was measured, or zero for a work that was left out.
type panel struct {
	work work
	got  samples
}

// draw draws the work's records a second.
func (p panel) draw(title string) string {
	w, got := p.work, p.got
	var b strings.Builder
	fmt.Fprintf(&b, `<text font-size="15" font-weight="bold">%s</text>`, title)
	least, y := math.Inf(1), 12
	for _, s := range got {
		least = min(least, quantile(s["ns/record"], 0.5))
	}
	for _, s := range w.systems {
		if got[s.name] == nil {
			continue
		}
		ns, fill, style := quantile(got[s.name]["ns/record"], 0.5), grey, ""
		if s.name == furrow.name {
			fill, style = blue, ` font-weight="bold" fill="`+blue+`"`
		}
		width := max(1, barWidth*least/ns)
		fmt.Fprintf(&b, `<g%s><text x="%d" y="%d" text-anchor="end">%s</text>`, style, labelWidth-8, y+12, chartLabel(w, s))
		fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.1f" height="15" rx="2" fill="%s"/>`, labelWidth, y, width, fill)
		fmt.Fprintf(&b, `<text x="%.1f" y="%d">%s</text></g>`, labelWidth+width+6, y+12, rate(1e9/ns))
		y += rowHeight
	}
	return b.String()
}

// chartLabel marks the bars that are not like for like.
func chartLabel(w work, s system) string {
	switch {
	case s.name == bare.name && strings.HasPrefix(w.name, "scan"):
		return "bare read, no CRC"
	case s.name == bare.name:
		return "bare write"
	case s.name == pebble.name && strings.HasPrefix(w.name, "append"):
		return "Pebble, buffered"
	case s.name == recycled.name && strings.HasPrefix(w.name, "durable-64-on"):
		return "Pebble, a single log"
	case s.checksummed == "no" && strings.HasPrefix(w.name, "scan"):
		return s.name + ", no CRC"
	}
	return s.name
}

func rate(perSecond float64) string {
	if perSecond >= 999_500 {
		return fmt.Sprintf("%.1f M", perSecond/1e6)
	}
	return fmt.Sprintf("%.3g k", perSecond/1e3)
}

func chart(panels map[string]panel) string {
	const caption = "Records a second, 100 bytes each. Longer is better; each panel has its own scale."
	var body, b strings.Builder
	y := 24
	for _, line := range charted {
		rows := 0
		for i, c := range line {
			p := panels[c.work]
			fmt.Fprintf(&body, "\n"+`<g transform="translate(%d %d)">%s</g>`, 10+i*panelWidth, y, p.draw(c.title))
			rows = max(rows, len(p.got))
		}
		y += rows*rowHeight + panelMargin
	}
	width, height := 2*panelWidth, y
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="%s">`, width, height, ink)
	b.WriteString("\n<title>Furrow beside other logs</title>")
	b.WriteString(body.String())
	fmt.Fprintf(&b, "\n"+`<text x="10" y="%d">%s</text>`+"\n</svg>\n", height-12, caption)
	return b.String()
}
