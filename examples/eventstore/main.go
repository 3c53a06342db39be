// Eventstore keeps bank accounts as streams of events, with a version for each stream,
// snapshots, and a table of balances that is derived from them exactly once.
//
// It pays into two accounts, and lets several clerks race to withdraw more than is
// there. Then it watches a third account, and erases it. Run it again to see the
// streams and the table go on.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/furrow/furrow/log"
)

var errNoFunds = errors.New("not enough money")

func main() {
	dir := flag.String("dir", filepath.Join(os.TempDir(), "furrow-eventstore"), "where the events are kept")
	flag.Parse()
	if err := run(context.Background(), *dir, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func deposit(events streams, name string, amount int64) error {
	return events.update(name, func(account) ([]event, error) {
		return []event{{Type: "deposited", Amount: amount}}, nil
	})
}

// withdraw decides from the stream and not from the table, which may be behind.
func withdraw(events streams, name string, amount int64) error {
	return events.update(name, func(a account) ([]event, error) {
		if a.Balance < amount {
			return nil, errNoFunds
		}
		return []event{{Type: "withdrew", Amount: -amount}}, nil
	})
}

// watch pays into an account while a subscriber waits for that.
func watch(ctx context.Context, events streams, name string, out io.Writer) error {
	a, err := events.load(name)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watched := make(chan error, 1)
	go func() {
		watched <- events.subscribe(ctx, name, a, func(e event) bool {
			fmt.Fprintf(out, "live: %s %s %d\n", name, e.Type, e.Amount)
			return false
		})
	}()
	if err := deposit(events, name, 7); err != nil {
		return err
	}
	return <-watched
}

// race has each of the clerks withdraw an amount at once, and counts those who could.
func race(events streams, name string, clerks int, amount int64) (paid int, err error) {
	results := make([]error, clerks)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = withdraw(events, name, amount) })
	}
	wg.Wait()
	for _, err := range results {
		if err == nil {
			paid++
		} else if !errors.Is(err, errNoFunds) {
			return 0, err
		}
	}
	return paid, nil
}

func run(ctx context.Context, dir string, out io.Writer) (err error) {
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	events, err := openStreams(store)
	if err != nil {
		return err
	}
	table, err := openBalances(store)
	if err != nil {
		return err
	}

	if err := errors.Join(deposit(events, "ada", 100), deposit(events, "bo", 25)); err != nil {
		return err
	}
	paid, err := race(events, "ada", 8, 30)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d of 8 clerks could withdraw 30 from ada\n", paid)

	if err := watch(ctx, events, "cy", out); err != nil {
		return err
	}
	if err := erase(ctx, events, table, "cy"); err != nil {
		return err
	}
	return report(ctx, events, table, out)
}

func report(ctx context.Context, events streams, table balances, out io.Writer) error {
	if err := table.catchUp(ctx, events); err != nil {
		return err
	}
	for _, name := range []string{"ada", "bo", "cy"} {
		a, err := events.load(name)
		if err != nil {
			return err
		}
		balance, err := table.get(name)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s has %d at version %d\n", name, balance, a.Version)
	}
	return nil
}
