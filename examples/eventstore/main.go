// Eventstore keeps bank accounts as streams of events, with a version for each stream
// and a table of balances that is derived from them exactly once.
//
//	go run ./examples/eventstore [-dir directory]
//
// It pays into two accounts, and lets several clerks race to withdraw more than is
// there. Run it again to see the streams and the table go on.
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

func deposit(events streams, account string, amount int64) error {
	return events.update(account, func([]event) ([]event, error) {
		return []event{{Type: "deposited", Amount: amount}}, nil
	})
}

// withdraw decides from the stream and not from the table, which may be behind.
func withdraw(events streams, account string, amount int64) error {
	return events.update(account, func(history []event) ([]event, error) {
		var balance int64
		for _, e := range history {
			balance += e.Amount
		}
		if balance < amount {
			return nil, errNoFunds
		}
		return []event{{Type: "withdrew", Amount: -amount}}, nil
	})
}

// race has each of the clerks withdraw an amount at once, and counts those who could.
func race(events streams, account string, clerks int, amount int64) (paid int, err error) {
	results := make([]error, clerks)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = withdraw(events, account, amount) })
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

	// A server would leave table.follow running instead.
	if err := table.catchUp(ctx, events); err != nil {
		return err
	}
	for _, account := range []string{"ada", "bo"} {
		history, err := events.load(account)
		if err != nil {
			return err
		}
		balance, err := table.get(account)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s has %d at version %d\n", account, balance, len(history))
	}
	return nil
}
