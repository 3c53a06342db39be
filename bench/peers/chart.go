package main

import (
	"fmt"
	"math"
	"strings"
)

// chartPanel draws one work's records a second. The grey and the blue have
// enough contrast on both white and black, so no background is needed.
func chartPanel(w work, got samples) string {
	var b strings.Builder
	fmt.Fprintf(&b, `<text font-weight="bold">%s: thousand records a second</text>`, w.name)
	least, y := math.Inf(1), 10
	for _, s := range got {
		least = min(least, quantile(s["ns/record"], 0.5))
	}
	for _, s := range w.systems {
		if got[s.name] == nil {
			continue
		}
		ns, fill := quantile(got[s.name]["ns/record"], 0.5), "#8b949e"
		if s.name == furrow.name {
			fill = "#2f81f7"
		}
		if s.name == pebble.name && strings.HasPrefix(w.name, "append") {
			s.name += " (buffered)"
		}
		width := 220 * least / ns
		fmt.Fprintf(&b, `<text y="%d">%s</text><rect x="120" y="%d" width="%.1f" height="14" fill="%s"/><text x="%.1f" y="%d">%.0f</text>`, y+12, s.name, y, width, fill, 126+width, y+12, 1e6/ns)
		y += 20
	}
	return b.String()
}

func chart(panels []string) string {
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 %d" font-family="sans-serif" font-size="13" fill="#737c87">`, (len(panels)+1)/2*165)
	for i, p := range panels {
		fmt.Fprintf(&b, "\n"+`<g transform="translate(%d %d)">%s</g>`, 10+i%2*420, 22+i/2*165, p)
	}
	return b.String() + "\n</svg>\n"
}
