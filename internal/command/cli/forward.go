package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// Forwarding is those of kafka.ForwardOptions that the command sets. It ends when caught up.
type Forwarding struct {
	Cluster     Cluster
	Group       string
	Topics      []string
	Rename      map[string]string
	Compression log.Codec
	Logger      *slog.Logger
	OnMissed    func(*consumer.MissedError) bool
	Progress    func(Forwarded)
}

type forwardFlags struct {
	send               func(context.Context, *log.Store, Forwarding) error
	change             changeFlags
	cluster            brokerFlags
	group              string
	rename             []string
	compression        wordFlag
	follow, skipMissed bool
}

func newForwardCommand(streams Streams, parts Parts) *cobra.Command {
	f := forwardFlags{send: parts.Forward, compression: wordFlag{words: spellings(codecs), value: "none"}}
	cmd := &cobra.Command{
		Use:   "forward DIR TOPIC... --brokers HOST:PORT",
		Short: "Send topics to a Kafka cluster",
		Long: `Send the records of each TOPIC to a Kafka cluster, partition for partition and in
order, and stop when all are acknowledged. The cluster must have the topics, with at
least as many partitions. Outages are waited out.

A group in the store remembers what has been sent, so the next run goes on from
there. A crash can repeat records, but loses none. Give each cluster its own --group.

The store at DIR must be closed, and is locked while records are sent. --follow then
lets go of it, and takes it again whenever a writer has added records and closed it.
A program that keeps its store open calls kafka.Forward itself.`,
		Example: `  furrow forward ./data orders --brokers kafka-1:9092,kafka-2:9092
  furrow forward ./data orders logs --brokers kafka-1:9092 --rename logs=edge.logs --follow
  furrow forward ./data orders --brokers kafka-1:9093 --tls \
    --sasl scram-sha-512 --sasl-user edge --sasl-password-file /etc/edge/password`,
		Args: requireArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			opts, err := f.options(cmd, streams, args[1:])
			if err != nil {
				return err
			}
			return f.run(cmd.Context(), streams, args[0], opts)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.cluster.register(cmd)
	flags.StringVar(&f.group, "group", "forward", "the `NAME` of the group that remembers what has been sent")
	flags.StringSliceVar(&f.rename, "rename", nil, "give topics other names on the cluster, as `TOPIC=NAME,...`")
	flags.Var(&f.compression, "compression", "of what is sent: none, gzip, snappy, lz4 or zstd")
	flags.BoolVarP(&f.follow, "follow", "f", false, "when caught up, wait for more until interrupted")
	flags.BoolVar(&f.skipMissed, "skip-missed", false, "report offsets that were removed before they were sent, and go on")
	registerYes(cmd, &f.change.yes)
	f.change.reportFlags.register(cmd)
	return cmd
}

func (f *forwardFlags) options(cmd *cobra.Command, streams Streams, topics []string) (opts Forwarding, err error) {
	opts = Forwarding{Group: f.group, Topics: topics, Rename: map[string]string{}, Logger: warningsTo(streams.Err)}
	if err := opts.Compression.UnmarshalText([]byte(f.compression.value)); err != nil {
		return opts, usageError{err}
	}
	for _, pair := range f.rename {
		from, to, _ := strings.Cut(pair, "=")
		if !slices.Contains(topics, from) || opts.Rename[from] != "" || catalog.CheckName(to) != nil {
			return opts, usageError{fmt.Errorf("--rename has %q; want one of the TOPICs, once, then = and a topic's name", pair)}
		}
		opts.Rename[from] = to
	}
	if f.skipMissed {
		opts.OnMissed = func(missed *consumer.MissedError) bool {
			notify(streams.Err, escapedLine("furrow: skipped "+missed.Error()))
			return true
		}
	}
	opts.Cluster, err = f.cluster.describe(cmd, streams.Err)
	return opts, err
}

func (f *forwardFlags) run(ctx context.Context, streams Streams, dir string, opts Forwarding) error {
	var sent forwardCounts
	opts.Progress = sent.note
	round := func(store *log.Store) error {
		if err := refusePaused(store, dir, opts.Group); err != nil { // a writer may have paused it since the last round
			return err
		}
		defer showProgress(streams.Err, sent.progress)()
		defer sent.endRound()
		return f.unlessStopped(f.send(ctx, store, opts))
	}
	err := f.change.execute(ctx, streams, dir, func(store *log.Store) (change, error) {
		if err := refusePaused(store, dir, opts.Group); err != nil {
			return change{}, err
		}
		_, err := findTopics(store, dir, opts.Topics)
		return change{apply: func() error { return round(store) }}, err
	})
	for err == nil && f.follow && ctx.Err() == nil {
		var store *log.Store
		if store, err = awaitMore(ctx, streams, dir, opts.Topics, sent.report().Partitions); err == nil {
			err = errors.Join(round(store), store.Close())
		} else {
			err = f.unlessStopped(err)
		}
	}
	if _, missed := errors.AsType[*consumer.MissedError](err); missed {
		err = fmt.Errorf("%w\nto go on without them, use --skip-missed", err)
	}
	// What was sent before a failure is worth knowing too.
	if r := sent.report(); len(r.Partitions) > 0 {
		err = errors.Join(err, f.change.print(ctx, streams.Out, r))
	}
	return err
}

// unlessStopped leaves out the interrupt that is the ordinary end of --follow.
func (f *forwardFlags) unlessStopped(err error) error {
	if f.follow && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// awaitMore opens the store for writing once the topics' ends are no longer those
// that were sent, and their writer has left. Holding it meanwhile would keep every
// writer out.
func awaitMore(ctx context.Context, streams Streams, dir string, names []string, sent []Forwarded) (*log.Store, error) {
	const lookEvery = 250 * time.Millisecond
	ends := map[string]int64{}
	for _, s := range sent {
		ends[catalog.DirName(s.Topic, s.Partition)] = s.End
	}
	_, err := inspect(dir, streams.Err, func(store *log.Store) (struct{}, error) {
		for {
			select {
			case <-time.After(lookEvery):
			case <-ctx.Done():
				return struct{}{}, ctx.Err()
			}
			topics, err := findTopics(store, dir, names)
			if err != nil || slices.ContainsFunc(topics, func(t *log.Topic) bool { return hasMoved(t, ends) }) {
				return struct{}{}, err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	defer showProgress(streams.Err, func() string { return "waiting for the writer to close the store" })()
	return log.OpenWhenFree(ctx, dir, log.Options{Logger: warningsTo(streams.Err)})
}

func hasMoved(topic *log.Topic, ends map[string]int64) bool {
	return slices.ContainsFunc(topic.Partitions(), func(p *log.Partition) bool {
		_, end := p.Bounds()
		return end != ends[catalog.DirName(topic.Name(), p.ID())]
	})
}

// Forwarded is kafka.Forwarded, with the command's names in JSON.
type Forwarded struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	End       int64  `json:"end"`
	Records   int64  `json:"records"`
	Bytes     int64  `json:"bytes"`
}

// forwardCounts adds up the calls of kafka.Forward, each of which counts from zero.
type forwardCounts struct {
	mu             sync.Mutex // guards the rest
	earlier, sofar map[string]Forwarded
}

func (t *forwardCounts) note(f Forwarded) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sofar == nil {
		t.sofar = map[string]Forwarded{}
	}
	name := catalog.DirName(f.Topic, f.Partition)
	t.sofar[name] = Forwarded{f.Topic, f.Partition, f.Offset, f.End, t.earlier[name].Records + f.Records, t.earlier[name].Bytes + f.Bytes}
}

func (t *forwardCounts) endRound() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.earlier = maps.Clone(t.sofar)
}

func (t *forwardCounts) report() forwardReport {
	t.mu.Lock()
	defer t.mu.Unlock()
	return forwardReport{slices.SortedFunc(maps.Values(t.sofar), func(a, b Forwarded) int {
		return cmp.Or(strings.Compare(a.Topic, b.Topic), a.Partition-b.Partition)
	})}
}

func (t *forwardCounts) progress() string {
	var records, bytes, left int64
	for _, p := range t.report().Partitions {
		records, bytes, left = records+p.Records, bytes+p.Bytes, left+max(p.End-p.Offset, 0)
	}
	return fmt.Sprintf("%s sent (%s), %s to go", recordCount(records), roughSize(bytes), counted(left, "offset"))
}

type forwardReport struct {
	Partitions []Forwarded `json:"partitions"`
}

func (r forwardReport) String() string {
	t := table.New("TOPIC", ">PARTITION", ">OFFSET", ">END", ">RECORDS SENT", ">SIZE")
	for _, p := range r.Partitions {
		t.Add(p.Topic, p.Partition, p.Offset, p.End, p.Records, roughSize(p.Bytes))
	}
	return t.String()
}
