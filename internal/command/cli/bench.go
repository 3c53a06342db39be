package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/diskbench"
	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log"
)

type benchFlags struct {
	reportFlags
	duration              ageFlag
	writers               numberFlag
	recordBytes, maxBytes sizeFlag
}

func newBenchCommand(streams Streams) *cobra.Command {
	f := benchFlags{
		duration:    ageFlag(2 * time.Second),
		writers:     numberFlag{minValue: 1, maxValue: 4096, value: 64},
		recordBytes: sizeFlag{minValue: 1, maxValue: 8 << 20, value: 100},
		maxBytes:    sizeFlag{minValue: 1, maxValue: math.MaxInt64, value: 256 << 20},
	}
	cmd := &cobra.Command{
		Use:   "bench DIR",
		Short: "Measure what each sync mode costs on a disk",
		Long: `Measure each sync mode on the disk that holds DIR, with one writer and with many.
Each writer appends one record at a time to the same partition, and waits for it.

Each of the six trials runs in a scratch directory under DIR, until --duration or
--max-bytes is reached. That directory is then removed, after an interrupt too.
Nothing else in DIR is touched, but a store on the same disk will feel the load.`,
		Example: `  furrow bench /var/lib/myapp
  furrow bench . --record-bytes 4KiB --writers 16 --duration 5s --json`,
		Args: exactArgs("DIR"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), streams, args[0])
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.writers, "writers", "how many writers are many")
	flags.Var(&f.recordBytes, "record-bytes", "size of each record's value")
	flags.Var(&f.duration, "duration", "the longest that a trial appends")
	flags.Var(&f.maxBytes, "max-bytes", "the most that a trial appends")
	f.register(cmd)
	return cmd
}

func (f *benchFlags) run(ctx context.Context, streams Streams, dir string) error {
	trial := diskbench.Trial{
		RecordBytes: int(f.recordBytes.value), Duration: time.Duration(f.duration), MaxBytes: f.maxBytes.value, Logger: warningsTo(streams.Err),
	}
	if trial.Appends() < f.writers.value {
		return usageError{errors.New("--max-bytes has no room for a record from each writer; raise it, or lower --writers or --record-bytes")}
	}
	if err := checkBenchDir(dir, trial.MaxBytes); err != nil {
		return err
	}
	var trials []diskbench.Trial
	for _, trial.Sync = range syncModes {
		for _, trial.Writers = range slices.Compact([]int{1, int(f.writers.value)}) {
			trials = append(trials, trial)
		}
	}
	r, err := runTrials(ctx, streams, dir, trials)
	if err != nil {
		return err
	}
	return f.print(ctx, streams.Out, r)
}

func checkBenchDir(dir string, maxBytes int64) error {
	switch who, err := ownerOf(dir); {
	case err != nil:
		return fmt.Errorf("cannot use %s: %w", dir, errors.Unwrap(err))
	case who == absent:
		return fmt.Errorf("%s does not exist; name a directory on the disk to measure", dir)
	case who == byKafka:
		return fmt.Errorf("%s is Kafka's, and a broker does not start while it holds a strange directory; name another on that disk", dir)
	}
	// Filling the disk would harm whatever else uses it. Not every system tells its room.
	if free, err := vfs.Host.Free(dir); err == nil && maxBytes > free/2 {
		return fmt.Errorf("%s has %s free; lower --max-bytes to half of that or less", dir, roughSize(free))
	}
	return nil
}

type benchReport struct {
	RecordBytes int           `json:"record_bytes"`
	Trials      []trialReport `json:"trials"`
}

type trialReport struct {
	Sync      string        `json:"sync"`
	Survives  string        `json:"survives"`
	Writers   int           `json:"writers"`
	Records   int64         `json:"records"`
	Elapsed   time.Duration `json:"elapsed_ns"`
	Rate      float64       `json:"records_per_second"`
	Syncs     int64         `json:"syncs"`
	Median    time.Duration `json:"median_ns"`
	P99       time.Duration `json:"p99_ns"`
	Longest   time.Duration `json:"longest_ns"`
	FinalSync time.Duration `json:"final_sync_ns"`
}

func runTrials(ctx context.Context, streams Streams, dir string, trials []diskbench.Trial) (benchReport, error) {
	var running atomic.Int64
	defer showProgress(streams.Err, func() string {
		i := running.Load()
		return fmt.Sprintf("trial %d of %d: sync %v, %s", i+1, len(trials), trials[i].Sync, counted(trials[i].Writers, "writer"))
	})()
	r := benchReport{RecordBytes: trials[0].RecordBytes}
	for i, t := range trials {
		running.Store(int64(i))
		got, err := t.Run(ctx, dir)
		if err != nil {
			return r, err
		}
		survives := "process crash"
		if t.Sync == log.SyncAlways {
			survives = "power cut"
		}
		rate := float64(got.Records) / max(got.Elapsed, 1).Seconds()
		r.Trials = append(r.Trials, trialReport{
			t.Sync.String(), survives, t.Writers, got.Records, got.Elapsed, rate, got.Syncs, got.Median, got.P99, got.Longest, got.FinalSync,
		})
	}
	return r, nil
}

func (r benchReport) String() string {
	t := table.New("SYNC", "SURVIVES", ">WRITERS", ">RECORDS/S", ">VALUES/S", ">MEDIAN", ">P99", ">LONGEST", ">FINAL SYNC")
	for _, got := range r.Trials {
		t.Add(got.Sync, got.Survives, got.Writers, int64(got.Rate), roughSize(int64(got.Rate*float64(r.RecordBytes))),
			roughTime(got.Median), roughTime(got.P99), roughTime(got.Longest), roughTime(got.FinalSync))
	}
	return fmt.Sprintf(`%s
The times are those of one append of %s. FINAL SYNC is what it then took to put the
rest on disk, and is not in the rate. A power cut takes back what is not yet synced:
about the last sync interval under periodic, and all since the last Sync under manual.
`, t, counted(r.RecordBytes, "byte"))
}
