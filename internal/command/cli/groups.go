package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
)

func newGroupsCommand(streams Streams) *cobra.Command {
	return family(&cobra.Command{
		Use:   "groups COMMAND",
		Short: "List, watch, pause, move and delete consumer groups",
		Long: `Look after the consumer groups that a store keeps. Those of a Kafka cluster are
kept by the cluster, and do not show here.`,
		Example: `  furrow groups lag ./data
  furrow groups reset ./data billing orders --to 2h --dry-run`,
	},
		reporting(streams, &cobra.Command{
			Use:   "list DIR",
			Short: "List a store's groups",
			Long: `List the groups of the store at DIR, with their topics and their whole lag.
It changes nothing, and can run beside a writer.`,
			Example: `  furrow groups list ./data
  furrow groups list ./data --json | jq '.groups[] | select(.lag > 1000)'`,
			Args: exactArgs("DIR"),
		}, listGroups),
		reporting(streams, &cobra.Command{
			Use:   "lag DIR [GROUP...]",
			Short: "Show how far behind groups are in each partition",
			Long: `Show how far every group, or each GROUP, has got. It changes nothing, and can run
beside a writer.

OFFSET is where the group goes on, LAG how many records it has left to finish, and
MISSED how many offsets were removed before it got to them. WAITING is how many
records wait for another attempt, and STATE says if the group is paused.`,
			Example: `  furrow groups lag ./data
  furrow groups lag ./data billing --json`,
			Args: requireArgs("DIR"),
		}, func(store *log.Store, dir string, names []string) (report, error) {
			lags, err := lagsOf(store, dir, names...)
			return lagReport{lags}, err
		}),
		newWaitingCommand(streams),
		newPauseCommand(streams),
		newResumeCommand(streams),
		newRetryCommand(streams),
		newDiscardCommand(streams),
		newResetCommand(streams),
		newDeleteGroupCommand(streams),
	)
}

type groupLag struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
	Missed    int64  `json:"missed"`
	Waiting   int    `json:"waiting,omitzero"`
	Paused    bool   `json:"paused,omitzero"`
}

// lagsOf returns those of the groups named, or of all, by group, topic and partition.
func lagsOf(store *log.Store, dir string, names ...string) ([]groupLag, error) {
	groups, err := findGroups(store, dir, names...)
	if err != nil {
		return nil, err
	}
	all := []groupLag{}
	for _, g := range groups {
		lags, err := g.Lag()
		if err != nil && !errors.Is(err, log.ErrNotFound) { // a live writer may just have deleted it
			return nil, err
		}
		for _, l := range lags {
			all = append(all, groupLag{g.Name(), l.Topic, l.Partition, l.Offset, l.End, l.Records, l.Missed, l.Waiting, l.Paused})
		}
	}
	return all, nil
}

// lagsIn returns those of the groups that read a topic.
func lagsIn(store *log.Store, topic string) ([]groupLag, error) {
	lags, err := lagsOf(store, "")
	return slices.DeleteFunc(lags, func(l groupLag) bool { return l.Topic != topic }), err
}

type lagReport struct {
	Partitions []groupLag `json:"partitions"`
}

func (r lagReport) String() string {
	t := table.New("GROUP", "TOPIC", ">PARTITION", ">OFFSET", ">END", ">LAG", ">MISSED", ">WAITING", "STATE")
	for _, l := range r.Partitions {
		t.Add(l.Group, l.Topic, l.Partition, l.Offset, l.End, l.Lag, l.Missed, l.Waiting, stateOf(l.Paused))
	}
	return t.String()
}

func stateOf(paused bool) string {
	if paused {
		return "paused"
	}
	return "-"
}

type groupList struct {
	Groups []listedGroup `json:"groups"`
}

type listedGroup struct {
	Name    string   `json:"name"`
	Topics  []string `json:"topics"`
	Lag     int64    `json:"lag"`
	Missed  int64    `json:"missed"`
	Waiting int      `json:"waiting,omitzero"`
	Paused  bool     `json:"paused,omitzero"`
}

func listGroups(store *log.Store, dir string, _ []string) (report, error) {
	lags, err := lagsOf(store, dir)
	groups := []listedGroup{}
	for i, l := range lags {
		if i == 0 || l.Group != lags[i-1].Group {
			groups = append(groups, listedGroup{Name: l.Group})
		}
		g := &groups[len(groups)-1]
		g.Topics, g.Lag, g.Missed = slices.Compact(append(g.Topics, l.Topic)), g.Lag+l.Lag, g.Missed+l.Missed
		g.Waiting, g.Paused = g.Waiting+l.Waiting, l.Paused
	}
	return groupList{groups}, err
}

func (r groupList) String() string {
	t := table.New("GROUP", ">LAG", ">MISSED", "TOPICS", ">WAITING", "STATE")
	for _, g := range r.Groups {
		t.Add(g.Name, g.Lag, g.Missed, strings.Join(g.Topics, " "), g.Waiting, stateOf(g.Paused))
	}
	return t.String()
}

func newDeleteGroupCommand(streams Streams) *cobra.Command {
	var f changeFlags
	cmd := &cobra.Command{
		Use:   "delete DIR GROUP",
		Short: "Forget how far a group has got",
		Long: `Forget all of GROUP's progress. If it comes back, it starts at the oldest record.
It says what will go, and asks first.`,
		Example: `  furrow groups delete ./data billing
  furrow groups delete ./data billing --yes`,
		Args: exactArgs("DIR", "GROUP"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return planGroupDeletion(store, args[0], args[1])
			})
		}),
	}
	f.register(cmd)
	return cmd
}

func planGroupDeletion(store *log.Store, dir, name string) (change, error) {
	lags, err := lagsOf(store, dir, name)
	if err != nil {
		return change{}, err
	}
	var places, topics []string
	for _, l := range lags {
		places, topics = append(places, fmt.Sprintf("offset %d of %s-%d", l.Offset, l.Topic, l.Partition)), append(topics, l.Topic)
	}
	c := change{
		warnings: []string{fmt.Sprintf("This deletes group %s, which has got to %s.", name, shortList(places))},
		apply:    func() error { return store.DeleteGroup(name) },
	}
	for _, topic := range store.Topics() {
		if topic.Config().RetainUntilConsumed && slices.Contains(topics, topic.Name()) {
			c.warnings = append(c.warnings, fmt.Sprintf("The records of %s that only this group has left to finish may then be deleted.", topic.Name()))
		}
	}
	return c, nil
}
