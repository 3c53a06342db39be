package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// balances is a projection of the events: a table, kept as a compacted topic, that
// gives an account's balance without reading its stream. It is safe for concurrent use.
type balances struct {
	store *log.Store
	table *log.Partition
	group *log.Group
}

func openBalances(store *log.Store) (balances, error) {
	topic, err := store.CreateTopic("balances", log.Config{Compact: true, KeyIndex: true, NeverDrop: true})
	if err != nil {
		return balances{}, err
	}
	group, err := store.Group("balances")
	return balances{store, topic.Partitions()[0], group}, err
}

func (b balances) get(name string) (int64, error) {
	rec, err := b.table.Latest([]byte(name))
	if errors.Is(err, log.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(rec.Value), 10, 64)
}

// catchUp applies the events that the table does not reflect yet. A server would
// leave out UntilCaughtUp, and so keep the table up to date until ctx ends.
func (b balances) catchUp(ctx context.Context, events streams) error {
	member, err := consumer.Join(b.store, b.group.Name(), events.topic.Name())
	if err != nil {
		return err
	}
	backlog, stop := member.UntilCaughtUp(ctx)
	defer stop()
	return errors.Join(consumer.RunBatches(backlog, member, consumer.Options{}, b.apply), member.Close(), ctx.Err())
}

// apply stores the new balances and finishes the events in one transaction, so that
// no crash can make an event count twice, or not at all.
func (b balances) apply(_ context.Context, batch consumer.Batch) error {
	// A transaction does not read its own appends, so each account is written once.
	changes := map[string]int64{}
	for _, m := range batch {
		e, err := decodeEvent(m.Record)
		if err != nil {
			return err
		}
		changes[string(m.Key)] += e.Amount
	}
	return b.store.Update(func(tx *log.Tx) error {
		for name, change := range changes {
			balance, err := b.get(name)
			if err != nil {
				return err
			}
			row := log.Record{Key: []byte(name), Value: strconv.AppendInt(nil, balance+change, 10)}
			if err := tx.Append(b.table, row); err != nil {
				return err
			}
		}
		return batch.Commit(tx)
	})
}
