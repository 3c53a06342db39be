// Raft runs a three-node hashicorp/raft cluster in one process, with each node's log,
// term and vote in a Furrow store. One node is stopped until the others have dropped
// the entries that it lacks, and catches up from a snapshot.
//
// It is a module of its own, so that the library does not depend on Raft:
//
//	go run -C examples/raft .
//
// To use Furrow under your own Raft, take logstore.go and stablestore.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "furrow-raft")
	if err == nil {
		err = errors.Join(run(ctx, dir, os.Stdout), os.RemoveAll(dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, out io.Writer) (err error) {
	ctx, stop := context.WithTimeout(ctx, 2*time.Minute)
	defer stop()
	c, err := startCluster(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close()) }()

	rows := map[string]string{}
	write := func(count int) error {
		for range count {
			key := strconv.Itoa(len(rows))
			rows[key] = "row " + key
			if _, err := c.set(ctx, key, rows[key]); err != nil {
				return err
			}
		}
		return c.await(ctx, rows)
	}
	report := func(what string) {
		fmt.Fprintln(out, what)
		for _, id := range ids {
			if n := c.nodes[id]; n != nil {
				first, last := n.logs.span()
				fmt.Fprintf(out, "  %s has %d rows, and entries %d to %d\n", id, len(n.table.contents()), first, last)
			}
		}
	}

	if err := write(10); err != nil {
		return err
	}
	report("All three are running:")

	if err := c.stop("c"); err != nil {
		return err
	}
	if err := write(20); err != nil {
		return err
	}
	for _, n := range c.nodes {
		if err := n.raft.Snapshot().Error(); err != nil {
			return err
		}
	}
	report("Without c, the others go on and take a snapshot:")

	if err := c.start("c"); err != nil {
		return err
	}
	if err := write(1); err != nil {
		return err
	}
	report("Back again, c installs the snapshot and goes on after it:")
	return nil
}
