package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/schedule"
)

// refuseScheduleTopic keeps records out of package schedule's topic, where one that it
// has not written stops every scheduler of the store.
func refuseScheduleTopic(name string) error {
	if name != "furrow.schedule" {
		return nil
	}
	return usageError{fmt.Errorf("topic %s is the scheduler's own, and any other record in it would stop deliveries", name)}
}

func newScheduleCommand(streams Streams) *cobra.Command {
	return family(&cobra.Command{
		Use:   "schedule COMMAND",
		Short: "List and cancel the records that are to arrive later",
		Example: `  furrow schedule list ./data
  furrow schedule cancel ./data reminder-1042`,
	}, newScheduleListCommand(streams), newCancelCommand(streams))
}

func newScheduleListCommand(streams Streams) *cobra.Command {
	var topic string
	count := numberFlag{maxValue: math.MaxInt64}
	cmd := &cobra.Command{
		Use:   "list DIR",
		Short: "List the pending entries",
		Long: `List the entries of the store's schedule that are still to be delivered, the soonest
first. It changes nothing, and can run beside a writer.`,
		Example: `  furrow schedule list ./data --count 20
  furrow schedule list ./data --topic reminders --json | jq -r '.entries[].id'`,
		Args: exactArgs("DIR"),
	}
	cmd.Flags().StringVar(&topic, "topic", "", "only entries for this topic")
	cmd.Flags().Var(&count, "count", "stop after N entries")
	return reporting(streams, cmd, func(store *log.Store, _ string, _ []string) (report, error) {
		r := scheduleReport{[]pendingEntry{}}
		err := eachPending(cmd.Context(), store, func(e schedule.Entry) bool {
			full := count.given && int64(len(r.Entries)) == count.value
			if !full && (topic == "" || e.Topic == topic) {
				r.Entries = append(r.Entries, describeEntry(e))
			}
			return !full
		})
		return r, err
	})
}

// eachPending calls visit in the order of time, until that has had enough.
func eachPending(ctx context.Context, store *log.Store, visit func(schedule.Entry) (more bool)) error {
	scheduler, err := schedule.Open(store, schedule.Options{})
	if err != nil {
		return err
	}
	for e, err := range scheduler.Pending() {
		if err != nil {
			return err
		}
		if ctx.Err() != nil || !visit(e) {
			break
		}
	}
	return ctx.Err()
}

type scheduleReport struct {
	Entries []pendingEntry `json:"entries"`
}

type pendingEntry struct {
	ID         string `json:"id"`
	Due        int64  `json:"due"` // in Unix milliseconds
	Topic      string `json:"topic"`
	Cron       string `json:"cron,omitzero"`
	Key        string `json:"key,omitzero"`
	BinaryKey  []byte `json:"key_base64,omitzero"`
	ValueBytes int    `json:"value_bytes"`
}

func describeEntry(e schedule.Entry) pendingEntry {
	described := pendingEntry{ID: e.ID, Due: e.At.UnixMilli(), Topic: e.Topic, Cron: e.Cron, ValueBytes: len(e.Record.Value)}
	if utf8.Valid(e.Record.Key) {
		described.Key = string(e.Record.Key)
	} else {
		described.BinaryKey = slices.Clone(e.Record.Key)
	}
	return described
}

func (r scheduleReport) String() string {
	t := table.New("DUE", "TOPIC", "ID", "KEY", ">BYTES", "CRON")
	for _, e := range r.Entries {
		t.Add(time.UnixMilli(e.Due).Format(time.RFC3339), e.Topic, cmp.Or(e.ID, "-"), cmp.Or(e.Key, string(e.BinaryKey), "-"),
			e.ValueBytes, cmp.Or(e.Cron, "-"))
	}
	return t.String()
}

func newCancelCommand(streams Streams) *cobra.Command {
	var f changeFlags
	cmd := &cobra.Command{
		Use:   "cancel DIR ID...",
		Short: "Remove pending entries",
		Long: `Remove the pending entry with each ID, so that its record does not arrive, or not
again if it recurs. It says what will go, and asks first.`,
		Example: `  furrow schedule cancel ./data reminder-1042
  furrow schedule cancel ./data nightly-report weekly-report --yes`,
		Args: requireArgs("DIR", "ID"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return planCancellation(cmd.Context(), store, args[0], slices.Compact(slices.Sorted(slices.Values(args[1:]))))
			})
		}),
	}
	f.register(cmd)
	return cmd
}

// planCancellation takes the IDs in order.
func planCancellation(ctx context.Context, store *log.Store, dir string, ids []string) (c change, err error) {
	found := map[string]pendingEntry{}
	err = eachPending(ctx, store, func(e schedule.Entry) bool {
		if _, wanted := slices.BinarySearch(ids, e.ID); wanted && e.ID != "" {
			found[e.ID] = describeEntry(e)
		}
		return len(found) < len(ids)
	})
	if err != nil {
		return c, err
	}
	for _, id := range ids {
		e, ok := found[id]
		if !ok {
			return c, fmt.Errorf("no entry %q is pending; 'furrow schedule list %s' lists those that are", id, dir)
		}
		when := "is due in " + e.Topic + " at " + time.UnixMilli(e.Due).UTC().Format(time.RFC3339)
		if e.Cron != "" {
			when = "recurs in " + e.Topic + " by " + e.Cron
		}
		c.warnings = append(c.warnings, fmt.Sprintf("This cancels %s, which %s.", id, when))
	}
	c.apply = func() error { return cancelAll(store, ids) }
	return c, nil
}

// cancelAll goes on past an entry that has been delivered meanwhile.
func cancelAll(store *log.Store, ids []string) error {
	scheduler, err := schedule.Open(store, schedule.Options{})
	if err != nil {
		return err
	}
	var failed []error
	for _, id := range ids {
		err := scheduler.Cancel(id)
		if errors.Is(err, log.ErrNotFound) {
			err = fmt.Errorf("entry %q has been delivered or cancelled meanwhile", id)
		}
		if err != nil {
			failed = append(failed, err)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w\n%d of %d cancelled", errors.Join(failed...), len(ids)-len(failed), len(ids))
	}
	return nil
}
