package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

func newVerifyCommand(streams Streams) *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "verify DIR",
		Short: "Check every batch of a store",
		Long: `Read and decode every batch of the store at DIR, and check the files around them.
It changes nothing, and can run beside a writer. The exit code is 1 for damage.`,
		Example: `  furrow verify ./data
  furrow verify ./data --json | jq .damage`,
		Args: exactArgs("DIR"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return verify(cmd.Context(), streams, args[0], &f)
		}),
	}
	f.register(cmd)
	return cmd
}

func verify(ctx context.Context, streams Streams, dir string, f *reportFlags) error {
	if err := requireDir(dir); err != nil {
		return err
	}
	progress, stop := showBytes(streams.Err, "checked")
	report, err := log.Verify(ctx, dir, log.VerifyOptions{Progress: progress})
	stop()
	if err != nil && (len(report.Damage) == 0 || !errors.Is(err, report.Damage[0])) {
		return unfinished(streams.Err, report, err)
	}
	// A mistyped path or an unmounted disk must not pass for a sound store.
	if report.Partitions == 0 && len(report.Damage) == 0 {
		if _, err := requireStore(dir); err != nil {
			return err
		}
	}
	if err := f.print(ctx, streams.Out, describeCheck(report)); err != nil {
		return err
	}
	if len(report.Damage) > 0 {
		return fmt.Errorf("%s is damaged\n'furrow repair %[1]s' keeps every intact batch and sets the rest aside", dir)
	}
	return nil
}
