package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

func newRepairCommand(streams Streams) *cobra.Command {
	var f changeFlags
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
			return repair(cmd.Context(), streams, args[0], &f)
		}),
	}
	f.registerWithReport(cmd)
	return cmd
}

func repair(ctx context.Context, streams Streams, dir string, f *changeFlags) error {
	who, err := requireStore(dir)
	if err != nil {
		return err
	}
	if who == byKafka && !f.dryRun {
		warn(streams.Err, []string{dir + " is Kafka's. A repair rewrites its damaged segments, and adds files of Furrow's own."})
	}
	pass := func(dryRun bool) (log.Report, error) {
		progress, stop := showBytes(streams.Err, "checked")
		report, err := log.Repair(ctx, dir, log.RepairOptions{DryRun: dryRun, Progress: progress})
		stop()
		return report, unfinished(streams.Err, report, explainLock(err))
	}
	ask := !f.dryRun && !f.yes && canAsk(streams)
	report, err := pass(f.dryRun || ask)
	if err == nil && ask && len(report.Damage) > 0 {
		notify(streams.Err, findings(report))
		if !agrees(ctx, streams, "Give up what is damaged, and move its bytes to .lost files?") {
			return errors.New("not repaired; nothing was changed")
		}
		report, err = pass(false)
	}
	if err == nil {
		err = f.print(ctx, streams.Out, describeCheck(report))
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
