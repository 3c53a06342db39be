package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
)

type resetFlags struct {
	changeFlags
	to        fromFlag
	partition numberFlag
}

func newResetCommand(streams Streams) *cobra.Command {
	var f resetFlags
	cmd := &cobra.Command{
		Use:   "reset DIR GROUP TOPIC --to START",
		Short: "Make a group go on from another place",
		Long: `Make GROUP go on from START in TOPIC, and forget what it has finished beyond.
It says what will be skipped or repeated, and asks
first. A group that does not exist is created, and running members go on from START.

` + startHelp,
		Example: `  furrow groups reset ./data billing orders --to oldest
  furrow groups reset ./data billing orders --to 2h --dry-run
  furrow groups reset ./data billing orders --partition 2 --to 1042 --yes`,
		Args: exactArgs("DIR", "GROUP", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if f.to.text == "" {
				return usageError{errors.New("missing --to: oldest, newest, an offset or a time")}
			}
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return f.plan(store, args[0], args[1], args[2])
			})
		}),
	}
	cmd.Flags().Var(&f.to, "to", "where the group goes on")
	registerPartition(cmd, &f.partition)
	f.registerWithReport(cmd)
	return cmd
}

type resetReport struct {
	Group      string      `json:"group"`
	Topic      string      `json:"topic"`
	Partitions []groupMove `json:"partitions"`
}

type groupMove struct {
	Partition int    `json:"partition"`
	OldOffset *int64 `json:"old_offset"` // nil where the group is new
	Offset    int64  `json:"offset"`
	End       int64  `json:"end"`
}

func (r resetReport) String() string {
	t := table.New("GROUP", "TOPIC", ">PARTITION", ">OLD OFFSET", ">OFFSET", ">END")
	for _, m := range r.Partitions {
		old := "-"
		if m.OldOffset != nil {
			old = fmt.Sprint(*m.OldOffset)
		}
		t.Add(r.Group, r.Topic, m.Partition, old, m.Offset, m.End)
	}
	return t.String()
}

func (f *resetFlags) plan(store *log.Store, dir, name, topic string) (c change, err error) {
	group, err := store.Group(name)
	if err != nil {
		return c, usageError{err}
	}
	partitions, err := findPartitions(store, dir, topic, f.partition)
	if err != nil {
		return c, err
	}
	if err := f.to.check("to", topic, partitions); err != nil {
		return c, err
	}
	r := resetReport{Group: name, Topic: topic}
	for _, p := range partitions {
		start, end := p.Bounds()
		move := groupMove{Partition: p.ID(), End: end}
		move.Offset, err = f.to.offsetIn(p, start, end)
		if err != nil {
			return c, err
		}
		where := fmt.Sprintf("%s-%d", topic, p.ID())
		switch old, err := group.Progress(p); {
		case errors.Is(err, log.ErrNotFound):
			c.warnings = append(c.warnings, fmt.Sprintf("Group %s is new to %s, and starts at offset %d.", name, where, move.Offset))
		case err != nil:
			return c, err
		default:
			move.OldOffset = &old.Offset
			c.warnings = append(c.warnings, moveWarnings(name, where, old, move.Offset)...)
		}
		r.Partitions = append(r.Partitions, move)
	}
	c.report = r
	if len(c.warnings) > 0 {
		c.apply = func() error {
			return eachPartition(topic, partitions, func(i int, p *log.Partition) error {
				return resetGroup(store, name, p, r.Partitions[i].Offset)
			})
		}
	}
	return c, nil
}

func moveWarnings(group, where string, old log.Progress, offset int64) (warnings []string) {
	if offset > old.Offset {
		warnings = append(warnings, fmt.Sprintf("Group %s skips %s of %s.", group, offsetSpan(old.Offset, offset), where))
	} else if offset < old.Offset {
		warnings = append(warnings, fmt.Sprintf("Group %s gets %s of %s again.", group, offsetSpan(offset, old.Offset), where))
	}
	if len(old.Finished)+len(old.Retries) > 0 {
		warnings = append(warnings, fmt.Sprintf("Group %s forgets what it has finished or tried beyond offset %d of %s.", group, old.Offset, where))
	}
	return warnings
}
