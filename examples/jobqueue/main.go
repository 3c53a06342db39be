// Jobqueue is a durable job queue with retries and dead letters. Its jobs are mail
// addresses, to which it pretends to write.
//
//	go run ./examples/jobqueue [-dir directory] [address ...]
//
// It queues the addresses, or a few samples if it has nothing else to do, and works
// until none is left. Interrupt it and run it again: it goes on with the same jobs,
// and remembers their attempts.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/furrow/furrow/log/consumer"
)

var samples = []string{"ada@ok.example", "bo@busy.example", "cy@down.example", "nobody", "di@ok.example"}

func main() {
	dir := flag.String("dir", filepath.Join(os.TempDir(), "furrow-jobqueue"), "where the queue is kept")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *dir, flag.Args(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, jobs []string, out io.Writer) (err error) {
	q, err := openQueue(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Close()) }()

	pending, err := q.pending()
	if err != nil {
		return err
	}
	if pending == 0 && len(jobs) == 0 {
		jobs = samples
	}
	if err := q.add(jobs...); err != nil {
		return err
	}

	printer := log.New(out, "", 0) // which the workers can share
	err = q.drain(ctx, func(ctx context.Context, address string, attempt int) error {
		if err := send(ctx, address, attempt); err != nil {
			printer.Printf("%s, attempt %d: %v", address, attempt, err)
			return err
		}
		printer.Printf("%s, attempt %d: sent", address, attempt)
		return nil
	})
	if err != nil {
		return err
	}

	letters, err := q.deadLetters()
	if err != nil {
		return err
	}
	for _, l := range letters {
		printer.Printf("gave up on %s at attempt %s: %s", l.job, l.attempts, l.reason)
	}
	if pending, err = q.pending(); err != nil {
		return err
	}
	printer.Printf("%d pending", pending)
	return nil
}

// send stands in for real work, which takes time and fails in several ways.
func send(ctx context.Context, address string, attempt int) error {
	select {
	case <-time.After(200 * time.Millisecond):
	case <-ctx.Done():
		return ctx.Err() // uses no attempt
	}
	switch _, host, ok := strings.Cut(address, "@"); {
	case !ok:
		return consumer.Permanent(errors.New("not an address"))
	case host == "busy.example" && attempt < 3:
		return errors.New("try again later")
	case host == "down.example":
		return errors.New("connection refused")
	}
	return nil
}
