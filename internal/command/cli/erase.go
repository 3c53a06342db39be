package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
)

const erasureLimits = "It does not reach .lost files, dead letters, mirrors and other copies, or the device's free blocks."

func newEraseCommand(streams Streams) *cobra.Command {
	var f changeFlags
	var only numberFlag
	var encoded bool
	cmd := &cobra.Command{
		Use:   "erase DIR TOPIC KEY...",
		Short: "Remove every record with some keys from the files",
		Long: `Remove every record of TOPIC that has one of the keys, from every file of the store
at DIR. It says how many there are, and asks first. Other
records keep their offsets. After an interrupt, run it again.

It does not reach .lost files, dead letters, mirrors and other copies, or the
device's free blocks. A backup drops the records at its next run.`,
		Example: `  furrow erase ./data events user-1041
  furrow erase ./data events user-7 user-8 --yes --json
  furrow erase ./data events --base64 AAAEEQ== --dry-run`,
		Args: requireArgs("DIR", "TOPIC", "KEY"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			keys, err := parseErasedKeys(args[2:], encoded)
			if err != nil {
				return err
			}
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return planErasure(cmd.Context(), store, args[0], args[1], only, keys)
			})
		}),
	}
	cmd.Flags().BoolVar(&encoded, "base64", false, "the keys are given in base64")
	registerPartition(cmd, &only)
	f.registerWithReport(cmd)
	return cmd
}

func parseErasedKeys(args []string, encoded bool) (keys [][]byte, err error) {
	for _, arg := range args {
		key, err := parseKey(arg, encoded)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

type eraseReport struct {
	Topic      string   `json:"topic"`
	Partitions []erased `json:"partitions"`
}

type erased struct {
	Partition int   `json:"partition"`
	Removed   int64 `json:"removed"`
}

func (r eraseReport) String() string {
	t := table.New("TOPIC", ">PARTITION", ">REMOVED")
	for _, p := range r.Partitions {
		t.Add(r.Topic, p.Partition, p.Removed)
	}
	return t.String()
}

// planErasure takes in every partition, since a key's records lie in several once some
// have been added. It has work even where it finds none: files hold more than reads show.
func planErasure(ctx context.Context, store *log.Store, dir, topic string, only numberFlag, keys [][]byte) (change, error) {
	partitions, err := findPartitions(store, dir, topic, only)
	if err != nil {
		return change{}, err
	}
	r, total := eraseReport{Topic: topic}, int64(0)
	for _, p := range partitions {
		n, err := countWithKeys(ctx, p, keys)
		if err != nil {
			return change{}, err
		}
		r.Partitions, total = append(r.Partitions, erased{p.ID(), n}), total+n
	}
	warning := fmt.Sprintf("This erases %s of %s for good, and whatever else its files hold of %s.",
		counted(int(total), "record"), topic, counted(len(keys), "key"))
	return change{report: r, warnings: []string{warning, erasureLimits}, apply: func() error {
		return eachPartition(topic, partitions, func(i int, p *log.Partition) (err error) {
			r.Partitions[i].Removed, err = p.Erase(ctx, keys...)
			return err
		})
	}}, nil
}

// countWithKeys counts as Erase does, aborted records included, up to the end as it is now.
func countWithKeys(ctx context.Context, p *log.Partition, keys [][]byte) (n int64, err error) {
	wanted := map[string]bool{}
	for _, key := range keys {
		wanted[string(key)] = true
	}
	r := p.NewReader(log.Oldest, log.ReadOptions{Uncommitted: true, Reuse: true})
	for end := lastEnd(p); ctx.Err() == nil && r.Offset() < end; {
		recs, err := r.Poll()
		if missed, ok := errors.AsType[*log.RangeError](err); ok && missed.Offset < missed.Start {
			n = 0 // retention has taken all that was counted
			r.SetOffset(missed.Start)
		} else if len(recs) == 0 {
			return n, err
		}
		for i := range recs {
			if recs[i].Key != nil && wanted[string(recs[i].Key)] {
				n++
			}
		}
	}
	return n, ctx.Err()
}
