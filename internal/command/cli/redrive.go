package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

type redriveFlags struct {
	changeFlags
	topic, group, key, errorText, to string
	byKey                            bool // the empty key is one too
	since                            fromFlag
	partition, offset                numberFlag
}

func newRedriveCommand(streams Streams) *cobra.Command {
	f := redriveFlags{offset: numberFlag{maxValue: math.MaxInt64}}
	cmd := &cobra.Command{
		Use:   "redrive DIR TOPIC",
		Short: "Move dead letters back to where they failed",
		Long: `Move the dead letters in TOPIC back to the topics in which they failed, each exactly
once. A letter must match all the flags given; the others can be moved another time.
Every group of those topics gets the records, and not only the one that failed.
It says what will be moved, and asks first.`,
		Example: `  furrow redrive ./data orders-dead --dry-run
  furrow redrive ./data orders-dead --group billing --error timeout --since 2h --yes`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if f.since.text != "" && f.since.kind != fromTime {
				return usageError{errors.New("--since wants a time (2025-03-01T09:30:00Z), a date or an age (15m, 2h, 7d)")}
			}
			f.byKey = cmd.Flags().Changed("key")
			var last *redriveReport
			err := f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				last = &redriveReport{Skipped: []skippedLetter{}, dryRun: f.dryRun}
				return f.plan(cmd.Context(), store, args[0], args[1], last)
			})
			if err != nil {
				return err
			}
			return last.failure()
		}),
	}
	cmd.Flags().StringVar(&f.topic, "topic", "", "only letters from this topic")
	cmd.Flags().StringVar(&f.group, "group", "", "only letters of this group")
	cmd.Flags().StringVar(&f.key, "key", "", "only letters with this key")
	cmd.Flags().StringVar(&f.errorText, "error", "", "only letters whose error contains this text")
	cmd.Flags().Var(&f.since, "since", "only letters that failed at this time or age, or later")
	registerPartition(cmd, &f.partition)
	cmd.Flags().Var(&f.offset, "offset", "only the letter at this offset")
	cmd.Flags().StringVar(&f.to, "to", "", "move them to this topic instead")
	f.registerWithReport(cmd)
	return cmd
}

func (f *redriveFlags) chooses(l consumer.Letter) bool {
	return (f.topic == "" || l.Topic == f.topic) &&
		(f.group == "" || l.Group == f.group) &&
		(!f.byKey || l.Key != nil && string(l.Key) == f.key) &&
		strings.Contains(l.Error, f.errorText) &&
		!l.Failed.Before(f.since.time) &&
		(!f.partition.given || int64(l.Partition) == f.partition.value) &&
		(!f.offset.given || l.Offset == f.offset.value)
}

// plan fills r with what would happen, and its change with what does.
func (f *redriveFlags) plan(ctx context.Context, store *log.Store, dir, name string, r *redriveReport) (change, error) {
	if err := refuseScheduleTopic(f.to); err != nil {
		return change{}, err
	}
	dead, err := findTopic(store, dir, name)
	if err != nil {
		return change{}, err
	}
	partitions, err := findPartitions(store, dir, name, f.partition)
	if err == nil && f.offset.given {
		err = requireOnePartition("offset", f.offset.value, name, len(partitions))
	}
	opts := consumer.RedriveOptions{Choose: f.chooses, OnSkip: r.skip}
	if err == nil && f.to != "" {
		opts.To, err = findTopic(store, dir, f.to)
	}
	if err != nil {
		return change{}, err
	}
	counts, err := f.countByDestination(ctx, dead, opts, r)
	if err != nil || r.Moved == 0 {
		return change{report: r}, err
	}
	c := change{report: r}
	c.apply = func() (err error) {
		r.Skipped = r.Skipped[:0]
		r.Moved, err = consumer.Redrive(ctx, dead, opts)
		if err != nil {
			return fmt.Errorf("%w\nletters moved before that: %d; run it again to move the rest", err, r.Moved)
		}
		return nil
	}
	c.warnings, err = redriveWarnings(store, counts)
	return c, err
}

// countByDestination makes a dry run.
func (f *redriveFlags) countByDestination(ctx context.Context, dead *log.Topic, opts consumer.RedriveOptions, r *redriveReport) (counts map[string]int, err error) {
	counts = map[string]int{}
	opts.DryRun = true
	opts.Choose = func(l consumer.Letter) bool {
		chosen := f.chooses(l)
		if chosen {
			counts[cmp.Or(f.to, l.Topic)]++
		}
		return chosen
	}
	opts.OnSkip = func(l consumer.Letter, why error) {
		counts[cmp.Or(f.to, l.Topic)]--
		r.skip(l, why)
	}
	r.Moved, err = consumer.Redrive(ctx, dead, opts)
	maps.DeleteFunc(counts, func(_ string, n int) bool { return n == 0 })
	return counts, err
}

func redriveWarnings(store *log.Store, counts map[string]int) (warnings []string, err error) {
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		lags, err := lagsIn(store, topic)
		if err != nil {
			return nil, err
		}
		var groups []string
		for _, l := range lags {
			groups = append(groups, l.Group)
		}
		warning := fmt.Sprintf("This appends %d of the letters to %s.", counts[topic], topic)
		if len(groups) > 0 {
			warning += fmt.Sprintf(" Each of its groups gets them: %s.", shortList(slices.Compact(groups)))
		}
		warnings = append(warnings, warning)
	}
	return warnings, nil
}

type redriveReport struct {
	Moved   int             `json:"moved"`
	Skipped []skippedLetter `json:"skipped"`
	dryRun  bool
}

type skippedLetter struct {
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	Reason    string `json:"reason"`
}

func (r *redriveReport) skip(l consumer.Letter, why error) {
	r.Skipped = append(r.Skipped, skippedLetter{l.Partition, l.Offset, why.Error()})
}

func (r *redriveReport) String() string {
	if r.dryRun {
		return fmt.Sprintf("letters to move: %d\n", r.Moved)
	}
	return fmt.Sprintf("letters moved: %d\n", r.Moved)
}

// failure names the first few of the letters that stay although they were chosen.
func (r *redriveReport) failure() error {
	if len(r.Skipped) == 0 {
		return nil
	}
	const shown = 10
	lines := []string{fmt.Sprintf("%d of the chosen letters cannot be moved; --json lists them all", len(r.Skipped))}
	for _, l := range r.Skipped[:min(len(r.Skipped), shown)] {
		lines = append(lines, fmt.Sprintf("partition %d, offset %d: %s", l.Partition, l.Offset, l.Reason))
	}
	return errors.New(strings.Join(lines, "\n"))
}
