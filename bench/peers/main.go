// Command peers measures Furrow beside other logs, on the same work in one run.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
)

type settings struct {
	only, systems, dir, chart string
	rounds                    int
	scale                     float64
}

func main() {
	var s settings
	flag.StringVar(&s.only, "only", "", "run the works that match this `regexp`")
	flag.StringVar(&s.systems, "systems", "", "run the systems that match this `regexp`")
	flag.StringVar(&s.dir, "dir", "", "write under this `directory`")
	flag.IntVar(&s.rounds, "rounds", 3, "rounds of each work")
	flag.Float64Var(&s.scale, "scale", 1, "multiply the amount of data")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.StringVar(&s.chart, "chart", "", "draw an SVG chart at this `path`")
	flag.Parse()
	if *profile != "" {
		f := must(os.Create(*profile))
		check(pprof.StartCPUProfile(f))
		defer func() { pprof.StopCPUProfile(); check(f.Close()) }()
	}
	run(os.Stdout, s)
}

func run(out io.Writer, s settings) {
	only, systems := regexp.MustCompile(s.only), regexp.MustCompile("(?i)"+s.systems)
	var targets strings.Builder
	var panels []string
	for _, w := range works() {
		if !only.MatchString(w.name) {
			continue
		}
		got := samples{}
		for round := range s.rounds {
			for i := range w.systems {
				// The order rotates, so that no system always goes first.
				sys := w.systems[(i+round)%len(w.systems)]
				if !systems.MatchString(sys.name) {
					continue
				}
				if got[sys.name] == nil {
					got[sys.name] = map[string][]float64{}
				}
				for unit, v := range turn(w, sys, s) {
					got[sys.name][unit] = append(got[sys.name][unit], v)
				}
			}
		}
		printWork(out, w, got)
		if slices.Contains([]string{"append-1", "append-100", "durable-64", "scan-reuse-100"}, w.name) {
			panels = append(panels, chartPanel(w, got))
		}
		printTargets(&targets, w, got)
	}
	fmt.Fprintf(out, "\n### Targets\n\n| Work | Target | Measured | Result |\n|---|---|---|---|\n%s", &targets)
	if s.chart != "" {
		check(os.WriteFile(s.chart, []byte(chart(panels)), 0o644))
	}
}

func turn(w work, sys system, s settings) figures {
	dir := must(os.MkdirTemp(s.dir, "furrow-peers"))
	defer func() { check(os.RemoveAll(dir)) }()
	return w.run(trial{sys, dir, s.scale})
}
