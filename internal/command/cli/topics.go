package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

const settingsHelp = `SIZE is like 4096, 64MiB or 10GB, and AGE like 500ms, 12h or 7d. The word default
puts either back, and unlimited lifts a limit on retention. A switch is turned
off as in --compact=false. The defaults are those of the library's log.Config:
a sync on every append, no compression, and records kept for ever.`

func newTopicsCommand(streams Streams) *cobra.Command {
	return family(&cobra.Command{
		Use:   "topics COMMAND",
		Short: "List, create, configure and delete topics",
		Example: `  furrow topics list ./data
  furrow topics create ./data orders --partitions 4
  furrow topics configure ./data orders --retain-age 7d`,
	},
		reporting(streams, &cobra.Command{
			Use:   "list DIR",
			Short: "List a store's topics",
			Long: `List the topics of the store at DIR, with their sizes and the settings that are not
the default. It changes nothing, and can run beside a writer.`,
			Example: `  furrow topics list ./data
  furrow topics list ./data --json | jq -r '.topics[].name'`,
			Args: exactArgs("DIR"),
		}, listTopics),
		reporting(streams, &cobra.Command{
			Use:   "show DIR TOPIC",
			Short: "Show all of a topic's settings",
			Long:  `Show every setting of TOPIC. It changes nothing, and can run beside a writer.`,
			Example: `  furrow topics show ./data orders
  furrow topics show ./data orders --json | jq .settings.retain_bytes`,
			Args: exactArgs("DIR", "TOPIC"),
		}, showTopic),
		newCreateCommand(streams),
		newConfigureCommand(streams),
		newDeleteTopicCommand(streams),
	)
}

// topicReport is a topic's settings.
type topicReport struct {
	Name       string       `json:"name"`
	Partitions int          `json:"partitions"` // 0 if only some are here, and the count is unknown
	Settings   jsonSettings `json:"settings"`

	config log.Config
}

func describeTopic(name string, cfg log.Config) topicReport {
	return topicReport{name, cfg.Partitions, settingsOf(cfg), cfg}
}

func (r topicReport) String() string {
	t := table.New("SETTING", "VALUE", "MEANING")
	t.Add("partitions", r.partitionCount(), "how many logs the records are spread over")
	for _, s := range settings {
		t.Add(s.name, s.spell(r.config), s.usage)
	}
	return t.String()
}

func (r topicReport) partitionCount() string {
	if r.Partitions == 0 {
		return "unknown"
	}
	return strconv.Itoa(r.Partitions)
}

func showTopic(store *log.Store, dir string, args []string) (report, error) {
	topic, err := findTopic(store, dir, args[0])
	if err != nil {
		return nil, err
	}
	return describeTopic(topic.Name(), topic.Config()), nil
}

type topicList struct {
	Topics []listedTopic `json:"topics"`
}

type listedTopic struct {
	topicReport
	Offsets int64 `json:"offsets"`
	Bytes   int64 `json:"bytes"`
}

func listTopics(store *log.Store, _ string, _ []string) (report, error) {
	list, all := topicList{[]listedTopic{}}, measure(store)
	for _, topic := range store.Topics() {
		listed := listedTopic{topicReport: describeTopic(topic.Name(), topic.Config())}
		listed.Offsets, listed.Bytes = totals(all.of(topic.Name(), topic.Partitions()))
		list.Topics = append(list.Topics, listed)
	}
	return list, nil
}

func (r topicList) String() string {
	t := table.New("TOPIC", ">PARTITIONS", ">OFFSETS", ">SIZE", "SETTINGS")
	for _, topic := range r.Topics {
		var given []string
		for _, s := range settings {
			if value := s.spell(topic.config); value != s.spell(log.Config{}) {
				given = append(given, s.name+"="+value)
			}
		}
		t.Add(topic.Name, topic.partitionCount(), topic.Offsets, roughSize(topic.Bytes), strings.Join(given, " "))
	}
	return t.String()
}

func newCreateCommand(streams Streams) *cobra.Command {
	var config configFlags
	f := changeFlags{mayCreate: true}
	cmd := &cobra.Command{
		Use:   "create DIR TOPIC",
		Short: "Create a topic",
		Long: `Create TOPIC in the store at DIR, and show its settings.
An empty directory becomes a new store; one that does not exist is refused.

` + settingsHelp,
		Example: `  mkdir data && furrow topics create ./data orders --partitions 4
  furrow topics create ./data metrics --sync periodic --retain-bytes 10GiB
  furrow topics create ./data profiles --compact --key-index`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			dir, name, cfg := args[0], args[1], config.applyTo(log.Config{Partitions: 1})
			if err := catalog.CheckName(name); err != nil {
				return usageError{err}
			}
			return f.execute(cmd.Context(), streams, dir, func(store *log.Store) (change, error) {
				var existing catalog.Catalog
				for _, topic := range store.Topics() {
					if topic.Name() == name {
						return change{}, fmt.Errorf("topic %q exists already; 'furrow topics configure' changes it", name)
					}
					existing.Put(catalog.Topic{Name: topic.Name()})
				}
				return change{report: describeTopic(name, cfg), apply: func() error {
					_, err := store.EnsureTopic(name, cfg)
					return err
				}}, existing.CheckNew(name)
			})
		}),
	}
	config.register(cmd, "how many partitions (default 1)")
	f.registerWithReport(cmd)
	return cmd
}

func newDeleteTopicCommand(streams Streams) *cobra.Command {
	var f changeFlags
	cmd := &cobra.Command{
		Use:   "delete DIR TOPIC",
		Short: "Delete a topic and all its records",
		Long: `Delete TOPIC, its records, and the places that groups have reached in it.
It says what will go, and asks first.`,
		Example: `  furrow topics delete ./data orders
  furrow topics delete ./data orders --yes`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return planTopicDeletion(store, args[0], args[1])
			})
		}),
	}
	f.register(cmd)
	return cmd
}

func planTopicDeletion(store *log.Store, dir, name string) (change, error) {
	topic, err := findTopic(store, dir, name)
	if err != nil {
		return change{}, err
	}
	c := change{
		warnings: []string{fmt.Sprintf("This deletes topic %s and all its records: %s.", name, holdings(store, name, topic.Partitions()))},
		apply:    func() error { return store.DeleteTopic(name) },
		grows:    true,
	}
	lags, err := lagsIn(store, name)
	var groups []string
	for _, lag := range lags {
		groups = append(groups, lag.Group)
	}
	if len(groups) > 0 {
		c.warnings = append(c.warnings, "These groups lose their place in it: "+shortList(slices.Compact(groups))+".")
	}
	return c, err
}
