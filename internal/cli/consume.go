package cli

import (
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/recordio"
	"github.com/furrow/furrow/log"
)

type consumeFlags struct {
	formatFlags
	partition   numberFlag
	from        fromFlag
	count       numberFlag
	last        numberFlag
	follow      bool
	uncommitted bool
	skipDamage  bool
}

func newConsumeCommand(streams Streams) *cobra.Command {
	f := consumeFlags{
		partition: numberFlag{most: math.MaxInt32},
		count:     numberFlag{most: math.MaxInt64},
		last:      numberFlag{most: math.MaxInt64},
	}
	cmd := &cobra.Command{
		Use:   "consume DIR TOPIC",
		Short: "Print a topic's records",
		Long: `Print the records of TOPIC in the store at DIR, from the oldest to the end.
It changes nothing, and can run beside a writer.

Each partition is printed in its own order, and partitions are merged by
timestamp. --count and --last count over all of them.

START is oldest, newest, an offset, an RFC 3339 time, a date (local midnight),
or an age such as 15m, 2h or 7d.

Control characters are escaped on a terminal, and raw in a pipe or file.`,
		Example: `  furrow consume ./data logs
  furrow consume ./data logs --last 20 --follow
  furrow consume ./data logs --from 15m
  furrow consume ./data events --partition 2 --from 1000 --count 1 --format json
  furrow consume ./data events --format json | furrow produce ./copy events --format json`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return consume(cmd.Context(), streams, args[0], args[1], &f)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.register(cmd, "print the key and S before each value")
	flags.Var(&f.partition, "partition", "read only this partition")
	flags.Var(&f.from, "from", "where to start (default oldest)")
	flags.Var(&f.count, "count", "stop after N records")
	flags.Var(&f.last, "last", "start N records before the end")
	flags.BoolVarP(&f.follow, "follow", "f", false, "at the end, wait for more until interrupted")
	flags.BoolVar(&f.uncommitted, "uncommitted", false, "include aborted and open transactions")
	flags.BoolVar(&f.skipDamage, "skip-damage", false, "report damaged data and go on; the exit code is still 1")
	return cmd
}

func consume(ctx context.Context, streams Streams, dir, name string, f *consumeFlags) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	if f.last.given && f.from.text != "" {
		return usageError{errors.New("--last and --from both say where to start; give one")}
	}
	damage := skipper{stderr: streams.Err}
	defer func() { err = damage.outcome(dir, err) }()
	store, err := openReadOnly(dir, streams.Err)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	topic, err := findTopic(store, dir, name)
	if err != nil {
		return err
	}
	cursors, err := placeCursors(ctx, topic, f, &damage)
	if err != nil {
		return err
	}

	out := output{ctx, streams.Out}
	p := printer{limit: math.MaxInt64, writer: recordio.NewWriter(out, recordio.WriterOptions{
		Format:       f.format,
		KeySeparator: string(f.separator),
		Escape:       writesTerminal(streams.Out),
	})}
	if f.count.given {
		p.limit = f.count.value
	}
	// Records sent anywhere but to a file may well end up on the same screen.
	if writesRegularFile(streams.Out) {
		defer showProgress(streams.Err, func() string { return recordCount(p.printed.Load()) + " written" })()
	}

	err = p.printAll(ctx, cursors, f.follow, out)
	if errors.Is(err, errOutputClosed) || f.follow && errors.Is(err, errInterrupted) {
		return nil
	}
	return err
}

// errEnough means that --count is reached.
var errEnough = errors.New("enough records")

// printer writes records up to a limit. It is for one goroutine at a time.
type printer struct {
	writer  *recordio.Writer
	limit   int64
	printed atomic.Int64 // read by the progress line
}

func (p *printer) printAll(ctx context.Context, cursors []*cursor, follow bool, out output) error {
	if p.limit == 0 {
		return nil
	}
	err := mergeByTime(ctx, cursors, p.print)
	if err == nil && follow {
		if err = p.writer.Flush(); err == nil {
			err = followAll(ctx, cursors, p, out)
		}
	}
	// The records before a damaged one are printed too.
	if flushErr := p.writer.Flush(); err == nil || errors.Is(err, errEnough) {
		return flushErr
	}
	return err
}

// print returns errEnough with the last record wanted, not at the one after,
// which may never come.
func (p *printer) print(partition int, rec *log.Record) error {
	if err := p.writer.Write(partition, rec); err != nil {
		return err
	}
	if p.printed.Add(1) == p.limit {
		return errEnough
	}
	return nil
}
