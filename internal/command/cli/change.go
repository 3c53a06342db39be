package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

// change is what a command is about to do to a store.
type change struct {
	warnings []string     // what it gives up or cannot undo; any needs consent
	apply    func() error // nil if there is nothing to do
	grows    bool         // it also destroys what is written while the question stands
	report   report       // printed afterwards, and by a dry run; may be nil
}

// planner works a change out, and refuses what it can, without changing anything.
type planner func(*log.Store) (change, error)

// changeFlags are those of every command that changes a store.
type changeFlags struct {
	reportFlags
	dryRun, yes bool
	mayCreate   bool // an empty directory will do for a store
}

func (f *changeFlags) register(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would happen, and change nothing")
	registerYes(cmd, &f.yes)
}

func (f *changeFlags) registerWithReport(cmd *cobra.Command) {
	f.register(cmd)
	f.reportFlags.register(cmd)
}

func registerYes(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "go ahead without asking")
}

// execute plans on a read-only store first, since a writable open is itself a
// change: it takes a Kafka directory over, and starts retention.
func (f *changeFlags) execute(ctx context.Context, streams Streams, dir string, plan planner) error {
	c, err := f.preview(streams, dir, plan)
	if err != nil {
		return err
	}
	switch {
	case f.dryRun:
		warn(streams.Err, c.warnings)
		notify(streams.Err, "dry run: nothing was changed\n")
	case c.apply == nil:
		notify(streams.Err, "nothing to do\n")
	default:
		if err := f.agree(ctx, streams, dir, plan, c); err != nil {
			return err
		}
		if streams.host != nil { // c was planned on the very store
			err = c.apply()
		} else {
			c, err = applyTo(dir, streams, plan)
		}
		if err != nil {
			return err
		}
	}
	if c.report == nil {
		return nil
	}
	return f.print(ctx, streams.Out, c.report)
}

func (f *changeFlags) preview(streams Streams, dir string, plan planner) (change, error) {
	if streams.host != nil {
		return plan(streams.host.store)
	}
	who, err := requireStore(dir)
	if err != nil && (!f.mayCreate || who != emptyDir) {
		if f.mayCreate {
			err = errors.Join(err, errors.New("to start a new store, make an empty directory for it first"))
		}
		return change{}, err
	}
	if !f.dryRun {
		if err := requireUnlocked(dir); err != nil {
			return change{}, err
		}
	}
	c, err := inspect(dir, streams.Err, plan)
	if who == byKafka && c.apply != nil {
		c.warnings = append(c.warnings, takeoverWarning(dir))
	}
	return c, err
}

// agree returns nil once the warnings are accepted.
func (f *changeFlags) agree(ctx context.Context, streams Streams, dir string, plan planner, c change) error {
	warnings := c.warnings
	warn(streams.Err, warnings)
	if len(warnings) == 0 || f.yes {
		return nil
	}
	if err := askConsent(ctx, streams); err != nil {
		return err
	}
	if streams.host != nil && !c.grows {
		return nil // the figures of a running store never stand still
	}
	// The store was not locked while the question stood.
	now, err := f.preview(streams, dir, plan)
	if err == nil && !slices.Equal(now.warnings, warnings) {
		err = errors.New("nothing was changed, because the store has been written to since the question was put; try again")
	}
	return err
}

func applyTo(dir string, streams Streams, plan planner) (change, error) {
	store, err := openWritable(dir, streams.Err)
	if err != nil {
		return change{}, err
	}
	c, err := plan(store)
	if err == nil && c.apply != nil {
		err = c.apply()
	}
	return c, errors.Join(err, store.Close())
}

// eachPartition changes one after another, and after a failure says how far it got.
func eachPartition(topic string, partitions []*log.Partition, apply func(i int, p *log.Partition) error) error {
	for i, p := range partitions {
		if err := apply(i, p); err != nil && i > 0 {
			return fmt.Errorf("%w\nthe partitions before %s-%d are done, and those after it untouched", err, topic, p.ID())
		} else if err != nil {
			return err
		}
	}
	return nil
}
