package cli

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

type abortFlags struct {
	changeFlags
	producer, partition numberFlag
}

func newAbortCommand(streams Streams) *cobra.Command {
	f := abortFlags{producer: numberFlag{maxValue: math.MaxInt64}}
	cmd := &cobra.Command{
		Use:   "abort DIR TOPIC --producer N",
		Short: "Abort a transaction that was left open",
		Long: `Abort the transaction that Kafka, or a mirror's source, has left open in TOPIC, so
that readers, retention and compaction go on past it. 'furrow stat' lists such
transactions. It asks first.

Kafka may have committed the same transaction in other partitions.`,
		Example: `  furrow abort ./data ledger --producer 1007
  furrow abort ./data ledger --producer 1007 --partition 2 --yes`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if !f.producer.given {
				return usageError{errors.New("missing --producer; 'furrow stat' lists the open transactions")}
			}
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return f.plan(store, args[0], args[1])
			})
		}),
	}
	cmd.Flags().Var(&f.producer, "producer", "the id of the producer whose transaction it is")
	registerPartition(cmd, &f.partition)
	f.register(cmd)
	return cmd
}

func (f *abortFlags) plan(store *log.Store, dir, topic string) (c change, err error) {
	partitions, err := findPartitions(store, dir, topic, f.partition)
	if err != nil {
		return c, err
	}
	var affected []*log.Partition
	for _, p := range partitions {
		for _, open := range p.OpenTransactions() {
			if open.Producer == f.producer.value {
				affected = append(affected, p)
				c.warnings = append(c.warnings, fmt.Sprintf("This gives up the records that producer %d has written to %s-%d from offset %d on.",
					open.Producer, topic, p.ID(), open.First))
			}
		}
	}
	if len(affected) == 0 {
		return c, fmt.Errorf("producer %d has no open transaction there; 'furrow stat %s %s' lists those that are open", f.producer.value, dir, topic)
	}
	c.apply = func() error {
		return eachPartition(topic, affected, func(_ int, p *log.Partition) error { return p.AbortTransaction(f.producer.value) })
	}
	return c, nil
}
