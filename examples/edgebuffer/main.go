// Edgebuffer takes readings from standard input, one "SENSOR VALUE" a line, keeps them
// on a capped disk, and forwards them to the topic "readings" on a Kafka cluster:
//
//	sensors | edgebuffer -dir buffer -brokers kafka1:9092,kafka2:9092
//
// A reading leaves the disk once the cluster has it. If an outage outlasts the disk, the
// oldest readings give way to new ones, and the log says which were lost. At the end of
// its input it waits until all is forwarded. After an interrupt or a crash, the next run
// goes on where this one was.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/kafka"
)

func main() {
	dir := flag.String("dir", "", "the buffer's directory (required)")
	brokers := flag.String("brokers", "", "the cluster's brokers, as HOST:PORT,... (required)")
	maxBytes := flag.Int64("max-bytes", 64<<20, "the most that the buffer takes on disk")
	flag.Parse()
	if *dir == "" || *brokers == "" {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := run(ctx, *dir, *maxBytes, strings.Split(*brokers, ","), os.Stdin, slog.Default())
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, maxBytes int64, brokers []string, input io.Reader, logger *slog.Logger) (err error) {
	store, err := log.Open(dir, log.Options{MaxBytes: maxBytes, WhenFull: log.DropOldest, Logger: logger})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	readings, err := store.EnsureTopic("readings", log.Config{Sync: log.SyncPeriodic, RetainUntilConsumed: true})
	if err != nil {
		return err
	}

	following, stop := context.WithCancel(ctx)
	defer stop()
	recorded := make(chan error, 1)
	// The first report says that the group has its place, so no loss can go unnoticed.
	start := sync.OnceFunc(func() {
		go func() {
			defer stop()
			recorded <- record(input, readings)
		}()
	})
	opts := kafka.ForwardOptions{
		Group:       "uplink",
		Topics:      []string{readings.Name()},
		Client:      []kgo.Opt{kgo.SeedBrokers(brokers...)},
		Compression: log.Zstd,
		Logger:      logger,
		Progress:    func(kafka.Forwarded) { start() },
		OnMissed: func(missed *consumer.MissedError) (skip bool) {
			logger.Warn("the buffer overflowed", "first", missed.First, "lost", missed.Next-missed.First)
			return true
		},
	}
	if err := kafka.Forward(following, store, opts); err != nil || ctx.Err() != nil {
		return err
	}
	if err := <-recorded; err != nil {
		return err
	}
	opts.UntilCaughtUp = true
	return kafka.Forward(ctx, store, opts)
}

// record appends each line of input, with its sensor as the key.
func record(input io.Reader, readings *log.Topic) error {
	lines := bufio.NewScanner(input)
	for n := 1; lines.Scan(); n++ {
		sensor, value, ok := bytes.Cut(lines.Bytes(), []byte(" "))
		if !ok {
			return fmt.Errorf("line %d is not SENSOR VALUE: %q", n, lines.Text())
		}
		if _, err := readings.Append(log.Record{Key: sensor, Value: value}); err != nil {
			return err
		}
	}
	return lines.Err()
}
