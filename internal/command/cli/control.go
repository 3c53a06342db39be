package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
)

func newPauseCommand(streams Streams) *cobra.Command {
	return switchingPause(streams, true, &cobra.Command{
		Use:   "pause DIR GROUP",
		Short: "Stop a group's consumers until it is resumed",
		Long: `Pause GROUP, so that its consumers begin no record until 'furrow groups resume',
however often they are restarted.`,
		Example: "  furrow groups pause ./data billing",
	})
}

func newResumeCommand(streams Streams) *cobra.Command {
	return switchingPause(streams, false, &cobra.Command{
		Use:     "resume DIR GROUP",
		Short:   "Let a paused group go on",
		Long:    "Let GROUP go on from where it was paused.",
		Example: "  furrow groups resume ./data billing",
	})
}

// switchingPause completes a command that pauses or resumes a group.
func switchingPause(streams Streams, pause bool, cmd *cobra.Command) *cobra.Command {
	var f changeFlags
	f.register(cmd)
	cmd.Args = exactArgs("DIR", "GROUP")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
			return planPause(store, args[0], args[1], pause)
		})
	})
	return cmd
}

func planPause(store *log.Store, dir, name string, pause bool) (change, error) {
	group, err := store.Group(name)
	if err != nil {
		return change{}, usageError{err}
	}
	paused, err := group.Paused()
	if err == nil && !paused { // one that is paused may have outlived its topics
		_, err = findGroups(store, dir, name)
	}
	switch {
	case err != nil || paused == pause:
		return change{}, err
	case pause:
		return change{apply: group.Pause}, nil
	}
	return change{apply: group.Resume}, nil
}

// refusePaused keeps a command from consuming as a paused group. It could not wait, since
// it may hold the store.
func refusePaused(store *log.Store, dir, name string) error {
	group, err := store.Group(name)
	if err != nil {
		return usageError{err}
	}
	paused, err := group.Paused()
	if paused {
		return fmt.Errorf("group %s is paused\nto let it go on: furrow groups resume %s %[1]s", name, dir)
	}
	return err
}

func newRetryCommand(streams Streams) *cobra.Command {
	return changingWaiting(streams, &cobra.Command{
		Use:   "retry DIR GROUP TOPIC --offset N",
		Short: "Make a waiting record due now",
		Long: `Make the next attempt at a record due now. 'furrow groups waiting' lists those that
wait.`,
		Example: "  furrow groups retry ./data billing orders --partition 2 --offset 1042",
	}, func(group *log.Group, p *log.Partition, offset int64) change {
		return change{apply: func() error { return group.RetryNow(p, offset) }}
	})
}

func newDiscardCommand(streams Streams) *cobra.Command {
	return changingWaiting(streams, &cobra.Command{
		Use:   "discard DIR GROUP TOPIC --offset N",
		Short: "Give a waiting record up",
		Long: `Finish a record for GROUP, with no further attempt and no dead letter. 'furrow groups
waiting' lists those that wait. It asks first.`,
		Example: "  furrow groups discard ./data billing orders --partition 2 --offset 1042 --yes",
	}, func(group *log.Group, p *log.Partition, offset int64) change {
		return change{
			warnings: []string{fmt.Sprintf("Group %s gives up offset %d of %v, and makes no dead letter of it.", group.Name(), offset, p)},
			apply:    func() error { return group.Discard(p, offset) },
		}
	})
}

// changingWaiting completes a command that changes one waiting record.
func changingWaiting(streams Streams, cmd *cobra.Command, plan func(*log.Group, *log.Partition, int64) change) *cobra.Command {
	var f changeFlags
	var partition numberFlag
	offset := numberFlag{maxValue: math.MaxInt64}
	cmd.Flags().Var(&offset, "offset", "the record's offset")
	registerPartition(cmd, &partition)
	f.register(cmd)
	cmd.Args = exactArgs("DIR", "GROUP", "TOPIC")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if !offset.given {
			return usageError{errors.New("missing --offset: 'furrow groups waiting' lists the records")}
		}
		dir, name, topic := args[0], args[1], args[2]
		return f.execute(cmd.Context(), streams, dir, func(store *log.Store) (change, error) {
			groups, err := findGroups(store, dir, name)
			if err != nil {
				return change{}, err
			}
			partitions, err := findPartitions(store, dir, topic, partition)
			if err != nil {
				return change{}, err
			}
			if err := requireOnePartition("offset", offset.value, topic, len(partitions)); err != nil {
				return change{}, err
			}
			return plan(groups[0], partitions[0], offset.value), requireWaiting(groups[0], partitions[0], offset.value)
		})
	})
	return cmd
}

func requireWaiting(group *log.Group, p *log.Partition, offset int64) error {
	retries, err := retriesOf(group, p)
	if err == nil && !slices.ContainsFunc(retries, func(r log.RetryState) bool { return r.Offset == offset }) {
		return fmt.Errorf("offset %d of %v is not waiting for a retry in group %q; 'furrow groups waiting' lists those that are", offset, p, group.Name())
	}
	return err
}

// retriesOf leaves out those whose records have been removed.
func retriesOf(group *log.Group, p *log.Partition) ([]log.RetryState, error) {
	progress, err := group.Progress(p)
	if errors.Is(err, log.ErrNotFound) {
		return nil, nil
	}
	start, _ := p.Bounds()
	return slices.DeleteFunc(progress.Retries, func(r log.RetryState) bool { return r.Offset < start }), err
}

func newWaitingCommand(streams Streams) *cobra.Command {
	return reporting(streams, &cobra.Command{
		Use:   "waiting DIR [GROUP...]",
		Short: "List the records that wait for another attempt",
		Long: `List the records that wait in every group, or in each GROUP, with the attempts made so
far and when the next is due. It changes nothing, and can run beside a writer.`,
		Example: `  furrow groups waiting ./data
  furrow groups waiting ./data billing --json`,
		Args: requireArgs("DIR"),
	}, listWaiting)
}

type waitingReport struct {
	Records []waitingRecord `json:"records"`
}

type waitingRecord struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Attempts  int    `json:"attempts"`
	Due       int64  `json:"due"` // in Unix milliseconds
}

func listWaiting(store *log.Store, dir string, names []string) (report, error) {
	groups, err := findGroups(store, dir, names...)
	if err != nil {
		return nil, err
	}
	records := []waitingRecord{}
	for _, group := range groups {
		for _, topic := range store.Topics() {
			for _, p := range topic.Partitions() {
				retries, err := retriesOf(group, p)
				if err != nil {
					return nil, err
				}
				for _, r := range retries {
					records = append(records, waitingRecord{group.Name(), topic.Name(), p.ID(), r.Offset, r.Attempts, r.Due.UnixMilli()})
				}
			}
		}
	}
	return waitingReport{records}, nil
}

func (r waitingReport) String() string {
	t := table.New("GROUP", "TOPIC", ">PARTITION", ">OFFSET", ">ATTEMPTS", "DUE")
	for _, w := range r.Records {
		t.Add(w.Group, w.Topic, w.Partition, w.Offset, w.Attempts, time.UnixMilli(w.Due).Format(time.RFC3339))
	}
	return t.String()
}
