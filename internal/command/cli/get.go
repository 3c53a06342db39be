package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/log"
)

type getFlags struct {
	formatFlags
	partition numberFlag
	base64    bool
}

func newGetCommand(streams Streams) *cobra.Command {
	var f getFlags
	cmd := &cobra.Command{
		Use:   "get DIR TOPIC KEY",
		Short: "Print a key's newest value",
		Long: `Print the newest record with KEY in TOPIC of the store at DIR. It changes
nothing, and can run beside a writer. The exit code is 1 if the key has no record,
or the newest is a tombstone.

It looks in every partition, and takes the latest timestamp if the key is in
several. That is quick in a topic with --key-index, and a scan in any other.`,
		Example: `  furrow get ./data users user-7
  furrow get ./data users user-7 --format json
  furrow get ./data users --base64 AAAEEQ==`,
		Args: exactArgs("DIR", "TOPIC", "KEY"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			key, err := parseKey(args[2], f.base64)
			if err != nil {
				return err
			}
			return get(cmd.Context(), streams, args[0], args[1], key, &f)
		}),
	}
	cmd.Flags().SortFlags = false
	f.registerForOutput(cmd)
	registerPartition(cmd, &f.partition)
	cmd.Flags().BoolVar(&f.base64, "base64", false, "KEY is given in base64")
	return cmd
}

// placedRecord is a record with the id of its partition.
type placedRecord struct {
	log.Record
	partition int
}

func get(ctx context.Context, streams Streams, dir, topic string, key []byte, f *getFlags) error {
	rec, err := inspect(dir, streams.Err, func(store *log.Store) (*placedRecord, error) {
		partitions, err := findPartitions(store, dir, topic, f.partition)
		if err != nil {
			return nil, err
		}
		t, err := store.Topic(topic)
		if err != nil {
			return nil, err
		}
		return newestWithKey(ctx, partitions, t.PartitionFor(key), key)
	})
	switch {
	case errors.Is(err, errNoSuchKey):
		return fmt.Errorf("%s has no record with the key %q", topic, key)
	case err != nil:
		return explainDamage(dir, err)
	case rec.Value == nil:
		return fmt.Errorf("the key %q is deleted: its newest record is a tombstone, at offset %d of %s-%d", key, rec.Offset, topic, rec.partition)
	}
	w := recordio.NewWriter(output{ctx, streams.Out}, f.writerOptions(streams.Out))
	if err := w.Write(rec.partition, &rec.Record); err != nil && !errors.Is(err, errOutputClosed) {
		return err
	}
	if err := w.Flush(); !errors.Is(err, errOutputClosed) {
		return err
	}
	return nil
}

var errNoSuchKey = errors.New("no record has the key")

// newestWithKey looks beyond the key's home, where it would go now: partitions may have
// been added, or a writer may have chosen another. Of equal timestamps, home's wins.
func newestWithKey(ctx context.Context, partitions []*log.Partition, home *log.Partition, key []byte) (*placedRecord, error) {
	var newest *placedRecord
	for _, p := range partitions {
		if ctx.Err() != nil {
			return nil, errInterrupted
		}
		rec, err := p.Latest(key)
		switch {
		case errors.Is(err, log.ErrNotFound):
		case err != nil:
			return nil, err
		case newest == nil || rec.Time.After(newest.Time) || rec.Time.Equal(newest.Time) && p == home:
			newest = &placedRecord{rec, p.ID()}
		}
	}
	if newest == nil {
		return nil, errNoSuchKey
	}
	return newest, nil
}
