// Command peers measures Furrow beside other logs, on the same work in one run.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"strings"
	"time"
)

type settings struct {
	only, systems, dir, chart string
	rounds                    int
	scale                     float64
	pace                      float64 // multiplies the waits, which only tests shorten
}

func main() {
	s := settings{pace: 1}
	flag.StringVar(&s.only, "only", "", "run the works that match this `regexp`")
	flag.StringVar(&s.systems, "systems", "", "run the systems that match this `regexp`")
	flag.StringVar(&s.dir, "dir", "", "write under this `directory`")
	flag.IntVar(&s.rounds, "rounds", 3, "rounds of each work; the long ones run once")
	flag.Float64Var(&s.scale, "scale", 1, "multiply the amount of data")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.StringVar(&s.chart, "chart", "", "draw an SVG chart at this `path`")
	flag.Parse()
	scratch := os.Getenv(scratchVariable)
	if scratch == "" {
		if err := supervise(s.dir); err != nil {
			fmt.Fprintln(os.Stderr, "peers:", err)
			os.Exit(1)
		}
		return
	}
	s.dir = scratch
	if *profile != "" {
		f := must(os.Create(*profile))
		check(pprof.StartCPUProfile(f))
		defer func() { pprof.StopCPUProfile(); check(f.Close()) }()
	}
	run(os.Stdout, s)
}

func run(out io.Writer, s settings) {
	only := regexp.MustCompile(s.only)
	var targets strings.Builder
	panels := map[string]panel{}
	for _, w := range works() {
		if !only.MatchString(w.name) {
			continue
		}
		if err := onDisk(s.dir); w.disk && err != nil {
			fmt.Fprintf(out, "\n### %s\n\nSkipped: %v.\n", w.name, err)
			continue
		}
		began := time.Now()
		got := measure(w, s)
		printWork(out, w, got)
		fmt.Fprintf(out, "\nTook %.1f s.\n", time.Since(began).Seconds())
		panels[w.name] = panel{w, got}
		printTargets(&targets, w, got)
	}
	fmt.Fprintf(out, "\n### Targets\n\n| Work | Target | Measured | Result |\n|---|---|---|---|\n%s", &targets)
	if s.chart != "" {
		check(os.WriteFile(s.chart, []byte(chart(panels)), 0o644))
	}
}

func measure(w work, s settings) samples {
	systems, got := regexp.MustCompile("(?i)"+s.systems), samples{}
	if w.once {
		s.rounds = 1
	}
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
	return got
}

func turn(w work, sys system, s settings) figures {
	dir := must(os.MkdirTemp(s.dir, "turn"))
	defer func() { check(os.RemoveAll(dir)) }()
	return w.run(trial{sys, dir, s.scale, s.pace})
}
