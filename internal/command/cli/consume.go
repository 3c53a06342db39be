package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/log"
)

type consumeFlags struct {
	formatFlags
	partition   numberFlag
	from        fromFlag
	until       fromFlag
	keyText     string
	base64      bool
	key         []byte // what those two stand for, or nil for every key
	keyIndex    bool   // the topic has one
	count       numberFlag
	last        numberFlag
	follow      bool
	uncommitted bool
	skipDamage  bool
	group       string
	yes         bool
}

func newConsumeCommand(streams Streams) *cobra.Command {
	f := consumeFlags{
		count: numberFlag{maxValue: math.MaxInt64},
		last:  numberFlag{maxValue: math.MaxInt64},
	}
	cmd := &cobra.Command{
		Use:   "consume DIR TOPIC",
		Short: "Print a topic's records",
		Long: `Print the records of TOPIC in the store at DIR, from the oldest to the end.
Without --group it changes nothing, and can run beside a writer.

Each partition is printed in its own order, and partitions are merged by
timestamp. --count and --last count over all of them.

` + startHelp + ` END is the same, and is not included.

With --group it prints what that group has not had yet, and commits what has been
written and, in a pipe, read. To take only some, use
--count: a program such as head reads more than it shows.

Control characters are escaped on a terminal, and raw in a pipe or file.`,
		Example: `  furrow consume ./data logs
  furrow consume ./data logs --last 20 --follow
  furrow consume ./data logs --from 2h --until 90m
  furrow consume ./data events --key user-7
  furrow consume ./data events --partition 2 --from 1000 --count 1 --format json
  furrow consume ./data events --group export >> events.txt
  furrow consume ./data events --format json | furrow produce ./copy events --format json`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := f.checkAll(cmd); err != nil {
				return err
			}
			if cmd.Flags().Changed("key") {
				var err error
				f.key, err = parseKey(f.keyText, f.base64)
				if err != nil {
					return err
				}
			}
			return consume(cmd.Context(), streams, args[0], args[1], &f)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.registerForOutput(cmd)
	registerPartition(cmd, &f.partition)
	flags.Var(&f.from, "from", "where to start (default oldest)")
	flags.Var(&f.until, "until", "stop before `END`")
	flags.StringVar(&f.keyText, "key", "", "only records with this `KEY`")
	flags.BoolVar(&f.base64, "base64", false, "--key is given in base64")
	flags.Var(&f.count, "count", "stop after N records")
	flags.Var(&f.last, "last", "start N records before the end")
	flags.BoolVarP(&f.follow, "follow", "f", false, "at the end, wait for more until interrupted")
	flags.BoolVar(&f.uncommitted, "uncommitted", false, "include aborted and open transactions")
	flags.BoolVar(&f.skipDamage, "skip-damage", false, "report damaged data and go on; the exit code is still 1")
	flags.StringVar(&f.group, "group", "", "go on from where group `NAME` left off, and commit what is printed")
	flags.BoolVarP(&f.yes, "yes", "y", false, "with --group, take a Kafka directory over without asking")
	return cmd
}

func (f *consumeFlags) checkAll(cmd *cobra.Command) error {
	if f.last.given && f.from.text != "" {
		return usageError{errors.New("--last and --from both say where to start; give one")}
	}
	if f.follow && f.until.text != "" {
		return usageError{errors.New("--until and --follow both say where to stop; give one")}
	}
	if f.base64 && !cmd.Flags().Changed("key") {
		return usageError{errors.New("--base64 says how --key is given, and there is no --key")}
	}
	if cmd.Flags().Changed("group") {
		const placed = "the group says where to start, and 'furrow groups reset' moves it"
		for _, c := range []struct {
			given bool
			why   string
		}{
			{f.group == "", "--group is empty"},
			{f.from.text != "", "--from does not go with --group: " + placed},
			{f.last.given, "--last does not go with --group: " + placed},
			{f.follow, "--follow does not go with --group, which takes what is there now, and ends"},
			{cmd.Flags().Changed("key"), "--key does not go with --group, which would skip the other keys' records for good"},
			{f.uncommitted, "--uncommitted does not go with --group, which reads only what is committed"},
		} {
			if c.given {
				return usageError{errors.New(c.why)}
			}
		}
	}
	return f.check()
}

func consume(ctx context.Context, streams Streams, dir, topic string, f *consumeFlags) error {
	c := consumption{consumeFlags: f, streams: streams, damage: skipper{stderr: streams.Err}}
	var err error
	if f.group != "" {
		err = (&changeFlags{yes: f.yes}).execute(ctx, streams, dir, func(store *log.Store) (change, error) {
			return c.planForGroup(ctx, store, dir, topic)
		})
	} else {
		_, err = inspect(dir, streams.Err, func(store *log.Store) (struct{}, error) {
			partitions, err := findPartitions(store, dir, topic, f.partition)
			if err == nil {
				err = f.from.check("from", topic, partitions)
			}
			if err == nil {
				err = f.until.check("until", topic, partitions)
			}
			if err == nil {
				f.keyIndex = hasKeyIndex(store, topic)
				err = c.print(ctx, partitions, nil)
			}
			return struct{}{}, err
		})
	}
	return c.damage.outcome(dir, err)
}

func hasKeyIndex(store *log.Store, topic string) bool {
	t, err := store.Topic(topic)
	return err == nil && t.Config().KeyIndex
}

// consumption is a run of consume.
type consumption struct {
	*consumeFlags
	streams Streams
	damage  skipper
}

func (c *consumption) planForGroup(ctx context.Context, store *log.Store, dir, topic string) (change, error) {
	group, err := store.Group(c.group)
	if err != nil {
		return change{}, usageError{err}
	}
	partitions, err := findPartitions(store, dir, topic, c.partition)
	if err != nil {
		return change{}, err
	}
	if err := c.until.check("until", topic, partitions); err != nil {
		return change{}, err
	}
	if err := refusePaused(store, dir, c.group); err != nil {
		return change{}, err
	}
	for _, p := range partitions {
		progress, err := group.Progress(p)
		if start, _ := p.Bounds(); err == nil && progress.Offset < start {
			return change{}, fmt.Errorf("group %s has missed %s of %s-%d, which were removed before it got to them\n"+
				"to go on without them: furrow groups reset %s %[1]s %[3]s --partition %[4]d --to oldest",
				c.group, offsetSpan(progress.Offset, start), topic, p.ID(), dir)
		} else if err != nil && !errors.Is(err, log.ErrNotFound) {
			return change{}, err
		}
	}
	return change{apply: func() error {
		warnings, err := newGroupWarnings(store, dir, topic, c.group)
		if err != nil {
			return err
		}
		warn(c.streams.Err, warnings)
		claimed, err := borrowClaims(store, group, partitions)
		if err != nil {
			return err
		}
		claims := map[int]*log.Claim{}
		for i, claim := range claimed {
			defer claim.Release()
			claims[partitions[i].ID()] = claim
		}
		return c.print(ctx, partitions, claims)
	}}, nil
}

// print prints the partitions' records: for a group if there are claims.
func (c *consumption) print(ctx context.Context, partitions []*log.Partition, claims map[int]*log.Claim) error {
	cursors, err := placeCursors(ctx, partitions, claims, c.consumeFlags, &c.damage)
	if err != nil {
		return err
	}
	defer closeCursors(cursors)
	out := output{ctx, c.streams.Out}
	spelling := c.writerOptions(out.dst)
	p := printer{limit: math.MaxInt64, writer: recordio.NewWriter(out, spelling)}
	if c.count.given {
		p.limit = c.count.value
	}
	var forGroup *delivery
	if claims != nil {
		forGroup = newDelivery(out, spelling, claims)
		p.writer = forGroup
	}
	// Records sent anywhere but to a file may well end up on the same screen.
	if writesRegularFile(out.dst) {
		defer showProgress(c.streams.Err, func() string { return recordCount(p.printed.Load()) + " written" })()
	}

	err = p.printAll(ctx, cursors, c.follow, out)
	readAll := err == nil && p.printed.Load() < p.limit
	if errors.Is(err, errOutputClosed) || c.follow && errors.Is(err, errInterrupted) {
		err = nil
	}
	if forGroup != nil {
		err = errors.Join(err, forGroup.finish(cursors, readAll))
	}
	return err
}
