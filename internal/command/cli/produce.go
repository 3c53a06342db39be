package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

type produceFlags struct {
	formatFlags
	configFlags
	partition numberFlag
	tombstone bool
}

func newProduceCommand(streams Streams) *cobra.Command {
	f := produceFlags{partition: numberFlag{maxValue: math.MaxInt32}}
	cmd := &cobra.Command{
		Use:   "produce DIR TOPIC [FILE...]",
		Short: "Append each line of input to a topic as a record",
		Long: `Append each line of the FILEs, or of standard input, to TOPIC in the store at
DIR. The store and the topic are created if need be. A FILE of - is standard input,
and one named .gz or .zst is decompressed.

The exit code is 0 only when every record is on disk. At a bad line, produce
stores what came before it and stops.

--compression, --segment-bytes and --max-append-bytes are saved with the topic.
A setting that no flag names stays as it is.`,
		Example: `  furrow produce ./data logs older.log.gz app.log
  tail -F app.log | furrow produce ./data logs --compression zstd
  echo 'user-7:signed in' | furrow produce ./data events --partitions 4 --key-separator :
  echo user-7 | furrow produce ./data events --tombstone
  echo '{"key":"user-7","value":"hello"}' | furrow produce ./data events --format json
  kcat -b broker -C -t events -e -J | furrow produce ./data events --format kcat`,
		Args: requireArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return produce(cmd.Context(), streams, args[0], args[1], args[2:], &f)
		}),
	}
	cmd.Flags().SortFlags = false
	f.registerForInput(cmd)
	cmd.Flags().BoolVar(&f.tombstone, "tombstone", false, "take each line as a key, and store a null value for it")
	cmd.Flags().Var(&f.partition, "partition", "put every record in this partition (default: the key chooses)")
	f.register(cmd, "partitions of a new topic (default 1)", "compression", "segment-bytes", "max-append-bytes")
	return cmd
}

func (f *produceFlags) checkAll() error {
	if f.tombstone && (f.format != recordio.Lines || f.separator != "") {
		return usageError{errors.New("--tombstone takes each whole line as a key, so it goes with neither --key-separator nor JSON")}
	}
	if f.partitions.given {
		if err := f.checkNewTopic(); err != nil {
			return err
		}
	}
	return f.check()
}

// checkNewTopic refuses a --partition that a topic made by these flags would lack.
func (f *produceFlags) checkNewTopic() error {
	if count := max(1, f.partitions.value); f.partition.value >= count {
		return usageError{fmt.Errorf("there is no partition %d in a topic with %s; they count from 0, and --partitions gives a new topic more",
			f.partition.value, counted(int(count), "partition"))}
	}
	return nil
}

func produce(ctx context.Context, streams Streams, dir, name string, paths []string, f *produceFlags) error {
	// Opening the store creates it, so whatever can be refused is refused first.
	if err := f.checkAll(); err != nil {
		return err
	}
	if err := catalog.CheckName(name); err != nil {
		return usageError{err}
	}
	if err := refuseScheduleTopic(name); err != nil {
		return err
	}
	inputs, err := findInputs(paths, streams)
	if err != nil {
		return err
	}

	store, release, err := openForProduce(streams, dir, f)
	if err != nil {
		return err
	}
	target, err := prepareTarget(store, dir, name, f)
	if err != nil {
		return errors.Join(err, release(nil))
	}

	p := producer{
		appender: target,
		stderr:   streams.Err,
		parsing: recordio.ReaderOptions{
			Format:         f.format,
			KeySeparator:   string(f.separator),
			Tombstones:     f.tombstone,
			MaxRecordBytes: target.topic.Config().WithDefaults().MaxAppendBytes,
		},
	}
	stopProgress := p.showProgress(streams.Err, inputs)
	defer stopProgress()
	inputErr := p.appendAll(ctx, inputs)
	closeErr := release(p.topic) // syncs, whatever the topic's sync mode
	stopProgress()

	if inputErr != nil || closeErr != nil {
		return p.explain(inputErr, closeErr)
	}
	if writesTerminal(streams.Err) {
		notify(streams.Err, fmt.Sprintf("%s stored in %s\n", recordCount(p.stored.Load()), name))
	}
	return nil
}

// prepareTarget returns an appender to the topic, which it creates or configures.
func prepareTarget(store *log.Store, dir, name string, f *produceFlags) (*appender, error) {
	topic, err := configureTopic(store, dir, name, f)
	if err != nil {
		return nil, err
	}
	if !f.partition.given {
		return newAppender(topic, nil), nil
	}
	partition, err := topic.Partition(int(f.partition.value))
	return newAppender(topic, partition), err
}

func configureTopic(store *log.Store, dir, name string, f *produceFlags) (*log.Topic, error) {
	topic, err := store.Topic(name)
	if errors.Is(err, log.ErrNotFound) {
		if err := f.checkNewTopic(); err != nil {
			return nil, err
		}
		return store.EnsureTopic(name, f.applyTo(log.Config{}))
	}
	if err != nil {
		return nil, err
	}
	if f.partition.given && !f.partitions.given {
		if _, err := findPartitions(store, dir, name, f.partition); err != nil {
			return nil, err
		}
	}
	// Even with no change, this starts the topic's retention and compaction.
	cfg := f.applyTo(topic.Config())
	if !f.partitions.given {
		cfg.Partitions = 0 // a count that was only guessed stays open to correction
	}
	return store.EnsureTopic(name, cfg)
}

// openForProduce returns the store, and what puts a topic, if any, on disk and lets go of the store.
func openForProduce(streams Streams, dir string, f *produceFlags) (store *log.Store, release func(*log.Topic) error, err error) {
	if h := streams.host; h != nil {
		return h.store, syncTopic, nil
	}
	if err := refusePartition(dir); err != nil {
		return nil, nil, err
	}
	if err := requireUnlocked(dir); err != nil {
		return nil, nil, err
	}
	// It cannot ask, since its input may be the terminal. Any error is for the open to report.
	who, _ := ownerOf(dir)
	if who == byKafka {
		warn(streams.Err, []string{takeoverWarning(dir)})
	}
	if err := f.checkNewTopic(); err != nil && (who == absent || who == emptyDir) {
		return nil, nil, err
	}
	store, err = openWritable(dir, streams.Err)
	return store, func(*log.Topic) error { return store.Close() }, err
}

func syncTopic(topic *log.Topic) error {
	if topic == nil {
		return nil
	}
	return errors.Join(parallel.Each(topic.Partitions(), (*log.Partition).Sync)...)
}

// producer parses inputs into its appender.
type producer struct {
	*appender
	parsing   recordio.ReaderOptions
	bytesRead atomic.Int64 // read by the progress line

	stderr          io.Writer
	warnedOfSeconds bool
}

// appendAll appends every line up to the first that it cannot, and returns why not.
func (p *producer) appendAll(ctx context.Context, inputs []input) error {
	ctx, stopFeeds := context.WithCancel(ctx)
	defer stopFeeds()
	var err error
	for _, in := range inputs {
		if err = p.addLines(ctx, in); err != nil {
			break
		}
	}
	// A failure here is at an earlier line than err.
	if flushErr := p.flush(); flushErr != nil {
		return flushErr
	}
	return err
}

func (p *producer) addLines(ctx context.Context, in input) error {
	reader := recordio.NewReader(startFeed(ctx, in, &p.bytesRead, p.flush), p.parsing)
	for {
		rec, err := reader.Read()
		if err != nil {
			if lineErr, ok := errors.AsType[*recordio.LineError](err); ok {
				return &inputError{origin{in.name, lineErr.Line}, lineErr.Err}
			}
			return nil // io.EOF
		}
		from := origin{in.name, reader.Line()}
		if err := p.add(rec, from); err != nil {
			return err
		}
		p.warnOfSeconds(rec.Time, from)
	}
}

// warnOfSeconds reports the first timestamp that is in early 1970, and would be
// between 1973 and 2286 if it were in seconds.
func (p *producer) warnOfSeconds(stamp time.Time, from origin) {
	ms := stamp.UnixMilli()
	if p.warnedOfSeconds || ms < 1e8 || ms >= 1e10 {
		return
	}
	p.warnedOfSeconds = true
	warn(p.stderr, []string{fmt.Sprintf("%s, line %d: timestamp %d looks like seconds, but is stored as milliseconds: %s, not %s. "+
		"A search by time takes such records for old.",
		from.input, from.line, ms, stamp.UTC().Format(time.DateOnly), time.Unix(ms, 0).UTC().Format(time.DateOnly))})
}

func (p *producer) showProgress(stderr io.Writer, inputs []input) (stop func()) {
	// Progress would overwrite what is being typed.
	if slices.ContainsFunc(inputs, func(in input) bool { return readsTerminal(in.stdin) }) {
		if writesTerminal(stderr) {
			notify(stderr, "Type one record a line; "+endOfInputKeys+" ends the input.\n")
		}
		return func() {}
	}
	total := totalSize(inputs)
	return showProgress(stderr, func() string {
		read := p.bytesRead.Load()
		text := fmt.Sprintf("%s stored, %s read", recordCount(p.stored.Load()), roughSize(read))
		if total > 0 {
			text += fmt.Sprintf(" (%d%%)", min(100, read*100/total))
		}
		return text
	})
}

// explain adds the remedy, where one is known, and what became of the records.
func (p *producer) explain(inputErr, closeErr error) error {
	switch {
	case errors.Is(inputErr, recordio.ErrKcat):
		inputErr = fmt.Errorf("%w\nfor what kcat -J prints, use --format kcat", inputErr)
	case errors.Is(inputErr, recordio.ErrNotRecord):
		inputErr = fmt.Errorf("%w\nto store each line as it is, use --format lines", inputErr)
	case errors.Is(inputErr, errDamagedInput):
		inputErr = fmt.Errorf("%w\nthe damage may lie earlier, so check the records that came from this file", inputErr)
	case errors.Is(inputErr, recordio.ErrTooLong), errors.Is(inputErr, log.ErrTooLarge):
		remedy := "raise it with --max-append-bytes"
		if p.parsing.MaxRecordBytes >= batch.MaxSize {
			remedy = "no topic can take more"
		}
		inputErr = fmt.Errorf("%w\nthe topic's limit on an append is %s; %s", inputErr, exactSize(int64(p.parsing.MaxRecordBytes)), remedy)
	}

	count := recordCount(p.stored.Load())
	outcome := count + " stored before that line"
	switch {
	case closeErr != nil:
		outcome = count + " appended, but not known to be on disk"
	case p.beyond > 0:
		outcome = fmt.Sprintf("%s stored: all before that line, and %d after it in other partitions", count, p.beyond)
	}
	return fmt.Errorf("%w\n%s", errors.Join(inputErr, closeErr), outcome)
}
