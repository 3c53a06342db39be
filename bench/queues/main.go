// Command queues measures how many jobs a second Furrow and other job queues take from
// enqueued to finished, durably at both ends.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

type settings struct {
	dir     string
	systems *regexp.Regexp
	rounds  int
	length  time.Duration
}

func main() {
	s := settings{systems: regexp.MustCompile("")}
	flag.StringVar(&s.dir, "dir", "", "write under this `directory`")
	flag.TextVar(s.systems, "systems", s.systems, "run the systems that match this `regexp`")
	flag.IntVar(&s.rounds, "rounds", 5, "turns of each system")
	flag.DurationVar(&s.length, "time", time.Second, "how long the producers of a turn go on")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := withProfile(*profile, func() error { return run(ctx, os.Stdout, s) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "queues:", err)
		os.Exit(1)
	}
}

func withProfile(path string, fn func() error) (err error) {
	if path == "" {
		return fn()
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := pprof.StartCPUProfile(f); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return fn()
}

func run(ctx context.Context, out io.Writer, s settings) error {
	chosen := slices.DeleteFunc(slices.Clone(systems), func(sys system) bool { return !s.systems.MatchString(sys.name) })
	if len(chosen) == 0 || s.rounds < 1 {
		return errors.New("-systems and -rounds leave nothing to run")
	}
	fmt.Fprintln(out, "| Producers | System | Jobs a second, median | Range | Furrow is |\n|--:|---|--:|--:|--:|")
	for _, producers := range []int{1, 64} {
		rates, err := measure(ctx, chosen, producers, s)
		if err != nil {
			return err
		}
		for _, sys := range chosen {
			own, ratio := rates[sys.name], ""
			if furrow := rates["Furrow"]; furrow != nil {
				ratio = fmt.Sprintf("%.2f×", median(furrow)/median(own))
			}
			fmt.Fprintf(out, "| %d | %s | %.0f | %.0f to %.0f | %s |\n", producers, sys.name, median(own), slices.Min(own), slices.Max(own), ratio)
		}
	}
	return nil
}

// measure returns each system's rate in each round.
func measure(ctx context.Context, chosen []system, producers int, s settings) (map[string][]float64, error) {
	rates := map[string][]float64{}
	for round := range s.rounds {
		for i := range chosen {
			// The order rotates, so that no system always goes first.
			sys := chosen[(i+round)%len(chosen)]
			rate, err := turn(ctx, sys, producers, s)
			if err != nil {
				return nil, fmt.Errorf("%s with %d producers: %w", sys.name, producers, err)
			}
			rates[sys.name] = append(rates[sys.name], rate)
		}
	}
	return rates, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
