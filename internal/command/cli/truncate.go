package cli

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
)

type truncateFlags struct {
	changeFlags
	before                  fromFlag
	after, reset, partition numberFlag
}

func newTruncateCommand(streams Streams) *cobra.Command {
	f := truncateFlags{after: numberFlag{minValue: -1, maxValue: math.MaxInt64}, reset: numberFlag{maxValue: math.MaxInt64 - 1}}
	cmd := &cobra.Command{
		Use:   "truncate DIR TOPIC",
		Short: "Delete a topic's oldest or newest records, or all",
		Long: `Delete records of TOPIC, as one of --before, --after and --reset says.
It says which offsets will go, and asks first.

After --after or --reset, the offsets removed may be used again, and groups that
had got further go back to the new end.

` + startHelp,
		Example: `  furrow truncate ./data logs --before 30d
  furrow truncate ./data logs --before newest --yes
  furrow truncate ./data orders --partition 2 --after 1041 --dry-run
  furrow truncate ./data raft --reset 5000`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if len(givenAmong(cmd, "before", "after", "reset")) != 1 {
				return usageError{errors.New("give one of --before, --after and --reset")}
			}
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return f.plan(store, args[0], args[1])
			})
		}),
	}
	flags := cmd.Flags()
	flags.Var(&f.before, "before", "delete the records before START")
	flags.Var(&f.after, "after", "delete the records after offset N")
	flags.Var(&f.reset, "reset", "delete all records, and go on at offset N")
	registerPartition(cmd, &f.partition)
	f.registerWithReport(cmd)
	return cmd
}

type truncateReport struct {
	Topic      string       `json:"topic"`
	Partitions []truncation `json:"partitions"`
}

// truncation is a partition's bounds before and after.
type truncation struct {
	Partition int   `json:"partition"`
	OldStart  int64 `json:"old_start"`
	OldEnd    int64 `json:"old_end"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
	Removed   int64 `json:"removed"`

	first int64 // of the offsets removed
}

func (r truncateReport) String() string {
	t := table.New("TOPIC", ">PARTITION", ">OLD START", ">OLD END", ">START", ">END", ">REMOVED")
	for _, c := range r.Partitions {
		t.Add(r.Topic, c.Partition, c.OldStart, c.OldEnd, c.Start, c.End, c.Removed)
	}
	return t.String()
}

func (f *truncateFlags) plan(store *log.Store, dir, topic string) (c change, err error) {
	partitions, err := findPartitions(store, dir, topic, f.partition)
	switch {
	case err != nil:
	case f.after.given:
		err = requireOnePartition("after", f.after.value, topic, len(partitions))
	case f.reset.given:
		err = requireOnePartition("reset", f.reset.value, topic, len(partitions))
	default:
		err = f.before.check("before", topic, partitions)
	}
	if err != nil {
		return c, err
	}
	lags, err := lagsIn(store, topic)
	if err != nil {
		return c, err
	}
	r := truncateReport{Topic: topic}
	for _, p := range partitions {
		planned, err := f.planPartition(p)
		if err != nil {
			return c, err
		}
		r.Partitions, c.warnings = append(r.Partitions, planned), append(c.warnings, planned.warnings(topic, lags)...)
	}
	c.report, c.grows = r, f.after.given || f.reset.given
	if len(c.warnings) > 0 {
		c.apply = func() error {
			return eachPartition(topic, partitions, func(i int, p *log.Partition) error {
				switch {
				case f.after.given:
					return p.TruncateAfter(f.after.value)
				case f.reset.given:
					return p.Reset(f.reset.value)
				}
				return p.TruncateBefore(r.Partitions[i].Start)
			})
		}
	}
	return c, nil
}

func (f *truncateFlags) planPartition(p *log.Partition) (c truncation, err error) {
	start, stable := p.Bounds()
	end := lastEnd(p)
	c = truncation{Partition: p.ID(), OldStart: start, OldEnd: end, Start: start, End: end, first: start}
	switch {
	case f.after.given && (f.after.value < start-1 || f.after.value >= end):
		err = outOfRange(p, f.after.value, start, end)
	case f.after.given:
		c.End = f.after.value + 1
		c.first, c.Removed = c.End, end-c.End
	case f.reset.given:
		c.Start, c.End, c.Removed = f.reset.value, f.reset.value, end-start
	case f.before.kind == fromOffset && f.before.offset < start: // gone already
	default:
		c.Start, err = f.before.offsetIn(p, start, stable)
		c.Removed = c.Start - start
	}
	return c, err
}

func (c truncation) warnings(topic string, lags []groupLag) (warnings []string) {
	where := fmt.Sprintf("%s-%d", topic, c.Partition)
	if c.Removed > 0 {
		warnings = append(warnings, fmt.Sprintf("This deletes %s of %s: %d of its %d.", offsetSpan(c.first, c.first+c.Removed), where, c.Removed, c.OldEnd-c.OldStart))
	}
	if c.End != c.OldEnd {
		warnings = append(warnings, fmt.Sprintf("The next record of %s gets offset %d instead of %d.", where, c.End, c.OldEnd))
	}
	for _, l := range lags {
		switch {
		case l.Partition != c.Partition:
		case l.Offset > c.End:
			warnings = append(warnings, fmt.Sprintf("Group %s goes back from offset %d to %d.", l.Group, l.Offset, c.End))
		case l.Offset < c.Start && c.Start > c.OldStart:
			warnings = append(warnings, fmt.Sprintf("Group %s misses %s.", l.Group, offsetSpan(l.Offset, c.Start)))
		}
	}
	return warnings
}
