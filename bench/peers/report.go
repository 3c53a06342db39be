package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
)

// samples holds each round's figure, by system and then by unit.
type samples map[string]map[string][]float64

func printWork(out io.Writer, w work, got samples) {
	fmt.Fprintf(out, "\n### %s\n\n| System | Medians | Acknowledgement survives | Reads checksummed |\n|---|---|---|---|\n", w.name)
	for _, s := range w.systems {
		var cells []string
		for _, unit := range slices.Backward(slices.Sorted(maps.Keys(got[s.name]))) {
			cells = append(cells, fmt.Sprintf("%.2f %s", quantile(got[s.name][unit], 0.5), unit))
		}
		if w.durable {
			s.survives = "power cut"
		}
		if cells != nil {
			fmt.Fprintf(out, "| %s | %s | %s | %s |\n", s.name, strings.Join(cells, ", "), s.survives, s.checksummed)
		}
	}
}

func printTargets(out io.Writer, w work, got samples) {
	verdict := map[bool]string{true: "met", false: "missed"}
	for _, t := range w.targets {
		subject := got[w.systems[0].name]
		if subject == nil {
			return
		}
		ours, best, rival := quantile(subject[t.unit], 0.5), math.Inf(1), ""
		for _, name := range t.against {
			if v := got[name][t.unit]; v != nil && quantile(v, 0.5) < best {
				best, rival = quantile(v, 0.5), name
			}
		}
		switch {
		case t.against == nil:
			fmt.Fprintf(out, "| %s | at most %g %s | %.4f | %s |\n", w.name, t.bound, t.unit, ours, verdict[ours <= t.bound])
		case rival == "":
			// The -systems flag left nobody to compare with.
		case t.ceiling:
			fmt.Fprintf(out, "| %s | %s at most %g× %s | %.2f× | %s |\n", w.name, t.unit, t.bound, rival, ours/best, verdict[ours <= best*t.bound])
		default:
			fmt.Fprintf(out, "| %s | %g× %s | %.2f× | %s |\n", w.name, t.bound, rival, best/ours, verdict[best/ours >= t.bound])
		}
	}
}
