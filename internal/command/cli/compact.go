package cli

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
)

const compactionWarning = "This deletes every record whose key has a newer one in its partition, and tombstones past their age."

func newCompactCommand(streams Streams) *cobra.Command {
	var f changeFlags
	var only numberFlag
	cmd := &cobra.Command{
		Use:   "compact DIR TOPIC",
		Short: "Keep only the newest record of each key, now",
		Long: `Compact all of TOPIC now, as an open store does in the background for its older
segments. The topic must have the compact setting.
It asks first. Offsets do not change, and an interrupt does no harm.`,
		Example: `  furrow compact ./data profiles
  furrow compact ./data profiles --partition 0 --yes --json`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return planCompaction(cmd.Context(), streams.Err, store, args[0], args[1], only)
			})
		}),
	}
	registerPartition(cmd, &only)
	f.registerWithReport(cmd)
	return cmd
}

type compactReport struct {
	Topic      string      `json:"topic"`
	Partitions []compacted `json:"partitions"`
}

type compacted struct {
	Partition int    `json:"partition"`
	OldBytes  int64  `json:"old_bytes"`
	Bytes     *int64 `json:"bytes"` // nil in a dry run
}

func (r compactReport) String() string {
	t := table.New("TOPIC", ">PARTITION", ">OLD SIZE", ">SIZE")
	for _, p := range r.Partitions {
		size := "-"
		if p.Bytes != nil {
			size = roughSize(*p.Bytes)
		}
		t.Add(r.Topic, p.Partition, roughSize(p.OldBytes), size)
	}
	return t.String()
}

func planCompaction(ctx context.Context, stderr io.Writer, store *log.Store, dir, name string, only numberFlag) (change, error) {
	topic, err := findTopic(store, dir, name)
	if err != nil {
		return change{}, err
	}
	partitions, err := choosePartitions(name, topic.Partitions(), (*log.Partition).ID, only)
	if err != nil {
		return change{}, err
	}
	if !topic.Config().Compact {
		return change{}, fmt.Errorf("topic %q keeps every record; 'furrow topics configure %s %[1]s --compact' changes that", name, dir)
	}
	r := compactReport{Topic: name}
	warnings := []string{compactionWarning, fmt.Sprintf("That applies to %s of %s.", holdings(store, name, partitions), name)}
	for _, s := range measure(store).of(name, partitions) {
		r.Partitions = append(r.Partitions, compacted{Partition: s.Partition, OldBytes: s.Bytes})
		if s.Stable < s.End {
			warnings = append(warnings, fmt.Sprintf("In %s-%d it stops at offset %d, where a transaction is open.", name, s.Partition, s.Stable))
		}
	}
	return change{report: r, warnings: warnings, apply: func() error {
		var done atomic.Int64
		began := time.Now()
		defer showProgress(stderr, func() string {
			return fmt.Sprintf("%d of %s compacted in %v", done.Load(), counted(len(partitions), "partition"), time.Since(began).Truncate(time.Second))
		})()
		err := eachPartition(name, partitions, func(_ int, p *log.Partition) error {
			defer done.Add(1)
			return p.Compact(ctx)
		})
		for i, s := range measure(store).of(name, partitions) {
			r.Partitions[i].Bytes = &s.Bytes
		}
		return err
	}}, nil
}
