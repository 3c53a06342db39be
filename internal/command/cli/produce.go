package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

type produceFlags struct {
	formatFlags
	configFlags
}

func newProduceCommand(streams Streams) *cobra.Command {
	var f produceFlags
	cmd := &cobra.Command{
		Use:   "produce DIR TOPIC [FILE...]",
		Short: "Append each line of input to a topic as a record",
		Long: `Append each line of the FILEs, or of standard input, to TOPIC in the store at
DIR. The store and the topic are created if need be. A FILE of - is standard input.

The exit code is 0 only when every record is on disk. At a bad line, produce
stores what came before it and stops.

--compression, --segment-bytes and --max-append-bytes are saved with the topic.
A setting that no flag names stays as it is.`,
		Example: `  furrow produce ./data logs app.log older.log
  tail -F app.log | furrow produce ./data logs --compression zstd
  echo 'user-7:signed in' | furrow produce ./data events --partitions 4 --key-separator :
  echo '{"key":"user-7","value":null}' | furrow produce ./data events --format json`,
		Args: requireArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return produce(cmd.Context(), streams, args[0], args[1], args[2:], &f)
		}),
	}
	cmd.Flags().SortFlags = false
	f.formatFlags.register(cmd, "split each line into key and value at the first S")
	f.configFlags.register(cmd, "partitions of a new topic (default 1)", "compression", "segment-bytes", "max-append-bytes")
	return cmd
}

func produce(ctx context.Context, streams Streams, dir, name string, paths []string, f *produceFlags) error {
	// Opening the store creates it, so whatever can be refused is refused first.
	if err := f.check(); err != nil {
		return err
	}
	if err := catalog.CheckName(name); err != nil {
		return usageError{err}
	}
	inputs, err := findInputs(paths, streams.In)
	if err != nil {
		return err
	}

	if err := refusePartition(dir); err != nil {
		return err
	}
	// It cannot ask, since its input may be the terminal. Any error is for the open to report.
	if who, _ := ownerOf(dir); who == byKafka && !isLocked(dir) {
		warn(streams.Err, []string{takeoverWarning(dir)})
	}
	store, err := openWritable(dir, streams.Err)
	if err != nil {
		return err
	}
	topic, err := configureTopic(store, name, f)
	if err != nil {
		return errors.Join(err, store.Close())
	}

	p := producer{
		appender: newAppender(topic),
		parsing: recordio.ReaderOptions{
			Format:         f.format,
			KeySeparator:   string(f.separator),
			MaxRecordBytes: topic.Config().WithDefaults().MaxAppendBytes,
		},
	}
	stopProgress := p.showProgress(streams.Err, inputs)
	inputErr := p.appendAll(ctx, inputs)
	closeErr := store.Close() // syncs, whatever the topic's sync mode
	stopProgress()

	if inputErr != nil || closeErr != nil {
		return p.explain(inputErr, closeErr)
	}
	if writesTerminal(streams.Err) {
		notify(streams.Err, fmt.Sprintf("%s stored in %s\n", recordCount(p.stored.Load()), name))
	}
	return nil
}

func configureTopic(store *log.Store, name string, f *produceFlags) (*log.Topic, error) {
	topic, err := store.Topic(name)
	if errors.Is(err, log.ErrNotFound) {
		return store.EnsureTopic(name, f.applyTo(log.Config{}))
	}
	if err != nil {
		return nil, err
	}
	// Even with no change, this starts the topic's retention and compaction.
	cfg := f.applyTo(topic.Config())
	if !f.partitions.given {
		cfg.Partitions = 0 // a count that was only guessed stays open to correction
	}
	return store.EnsureTopic(name, cfg)
}

// producer parses inputs into its appender.
type producer struct {
	*appender
	parsing   recordio.ReaderOptions
	bytesRead atomic.Int64 // read by the progress line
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
		if err := p.add(rec, origin{in.name, reader.Line()}); err != nil {
			return err
		}
	}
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
	case errors.Is(inputErr, recordio.ErrNotRecord):
		inputErr = fmt.Errorf("%w\nto store each line as it is, use --format lines", inputErr)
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
