package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

type repairFlags struct{ dryRun, yes, asJSON bool }

func newRepairCommand(streams Streams) *cobra.Command {
	var f repairFlags
	cmd := &cobra.Command{
		Use:   "repair DIR",
		Short: "Make a damaged store readable from end to end",
		Long: `Keep every intact batch of the store at DIR at its offset, and move damaged bytes
to .lost files. The lost offsets become a gap. The store must be closed.

On a terminal it shows what would be given up, and asks first. Without one it
goes ahead, since it deletes no data.`,
		Example: `  furrow repair ./data --dry-run
  furrow repair ./data`,
		Args: exactArgs("DIR"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return repair(cmd.Context(), streams, args[0], f)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.dryRun, "dry-run", false, "show what would be given up, and change nothing")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.asJSON, "json", false, "print the report as one JSON object")
	return cmd
}

func repair(ctx context.Context, streams Streams, dir string, f repairFlags) error {
	if err := requireDir(dir); err != nil {
		return err
	}
	pass := func(dryRun bool) (log.Report, error) {
		progress, stop := showBytesChecked(streams.Err)
		report, err := log.Repair(ctx, dir, log.RepairOptions{DryRun: dryRun, Progress: progress})
		stop()
		return report, unfinished(streams.Err, report, err)
	}
	ask := !f.dryRun && !f.yes && readsTerminal(streams.In) && writesTerminal(streams.Err)
	report, err := pass(f.dryRun || ask)
	if err == nil && ask && len(report.Damage) > 0 {
		notify(streams.Err, findings(report)+"Give up what is damaged, and move its bytes to .lost files? [y/N] ")
		if !agrees(ctx, streams.In) {
			return errors.New("not repaired; nothing was changed")
		}
		report, err = pass(false)
	}
	if err == nil {
		err = printReport(output{ctx, streams.Out}, report, f.asJSON)
	}
	switch {
	case err != nil || len(report.Damage) == 0:
		return err
	case f.dryRun:
		return errors.New("the store is damaged; this dry run changed nothing")
	}
	notify(streams.Err, "repaired\n")
	return nil
}

// agrees reads an answer. Anything but yes is no, an interrupt included.
func agrees(ctx context.Context, in io.Reader) bool {
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}
