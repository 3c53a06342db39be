package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/dump"
	"github.com/furrow/furrow/log"
)

type dumpFlags struct {
	dump.Options
	partition, from numberFlag
}

func newDumpCommand(streams Streams) *cobra.Command {
	f := dumpFlags{from: numberFlag{maxValue: math.MaxInt64}}
	cmd := &cobra.Command{
		Use:   "dump PATH [TOPIC]",
		Short: "List the batches and index entries in segment files",
		Long: `List what is in segment files, as it is on disk: aborted records, transaction markers
and all. It changes nothing, and can run beside a writer.

PATH is a store's directory, followed by a TOPIC; or a partition's directory; or one
.log, .index, .timeindex or .txnindex file.

At damage it says where that is and goes on with the next intact batch. The exit
code is then 1. 'furrow verify' checks more.`,
		Example: `  furrow dump ./data orders --partition 0 --indexes
  furrow dump ./data/orders-0 --from 1042 --records | head
  furrow dump ./data/orders-0/00000000000000000000.timeindex
  furrow dump ./data orders --json | jq 'select(.type == "damage")'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return exactArgs("PATH")(cmd, args)
			}
			return exactArgs("PATH", "TOPIC")(cmd, args)
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), streams, args[0], args[1:])
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	registerPartition(cmd, &f.partition)
	flags.Var(&f.from, "from", "start at the batch that holds offset N")
	flags.BoolVar(&f.Records, "records", false, "list each batch's records too")
	flags.BoolVar(&f.Indexes, "indexes", false, "list each segment's indexes too")
	flags.BoolVar(&f.JSON, "json", false, "print a JSON object a line")
	return cmd
}

func (f *dumpFlags) run(ctx context.Context, streams Streams, path string, topic []string) (err error) {
	f.From = f.from.value
	d := dump.New(output{ctx, streams.Out}, f.Options)
	switch {
	case len(topic) > 0:
		err = f.dumpTopic(ctx, d, path, topic[0])
	case f.partition.given:
		return usageError{errors.New("--partition goes with a store's directory and a TOPIC")}
	default:
		err = d.Path(ctx, path)
	}
	damaged, flushErr := d.Finish()
	err = cmp.Or(err, flushErr)
	if errors.Is(err, errOutputClosed) {
		err = nil
	}
	if damaged > 0 {
		err = errors.Join(err, fmt.Errorf("%w in %s", log.ErrCorrupt, counted(damaged, "place")))
	}
	return err
}

func (f *dumpFlags) dumpTopic(ctx context.Context, d *dump.Dumper, dir, topic string) error {
	if _, err := requireStore(dir); err != nil {
		return err
	}
	topics, err := dump.Partitions(dir)
	if err != nil {
		return err
	} else if topics[topic] == nil {
		return noTopic(dir, topic, slices.Sorted(maps.Keys(topics)))
	}
	partitions, err := choosePartitions(topic, topics[topic], func(p dump.Partition) int { return p.ID }, f.partition)
	if err == nil && f.from.given {
		err = requireOnePartition("from", f.from.value, topic, len(partitions))
	}
	if err != nil {
		return err
	}
	var unread error // a partition that is gone must not hide the others
	for _, p := range partitions {
		err := d.Partition(ctx, p)
		if errors.Is(err, errOutputClosed) || err != nil && ctx.Err() != nil {
			return cmp.Or(unread, err)
		}
		unread = errors.Join(unread, err)
	}
	return unread
}
