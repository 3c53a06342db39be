package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/table"
	"github.com/furrow/furrow/log"
)

func newStatCommand(streams Streams) *cobra.Command {
	return reporting(streams, &cobra.Command{
		Use:   "stat DIR [TOPIC...]",
		Short: "Show each partition's offsets and size",
		Long: `Show the partitions of the store at DIR, or of the TOPICs, and any transaction that
is open. It changes nothing, and can run beside a writer.

START is the first offset, and END the one after the last. All below DURABLE is
known to be on disk, and CACHED is how much is in the page cache. The epoch counts
how often a writer has taken the store over.`,
		Example: `  furrow stat ./data
  furrow stat ./data orders --json | jq '[.partitions[].bytes] | add'`,
		Args: requireArgs("DIR"),
	}, stat)
}

type statReport struct {
	Owner            string            `json:"owner"`
	Locked           bool              `json:"locked"`
	Epoch            int               `json:"epoch"`
	Partitions       []partitionStat   `json:"partitions"`
	OpenTransactions []openTransaction `json:"open_transactions"`
}

type openTransaction struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Producer  int64  `json:"producer"`
	First     int64  `json:"first"`
}

func stat(store *log.Store, dir string, names []string) (report, error) {
	topics, err := findTopics(store, dir, names)
	if err != nil {
		return nil, err
	}
	r := statReport{Owner: "furrow", Locked: isLocked(dir), Epoch: store.Epoch(), Partitions: []partitionStat{}, OpenTransactions: []openTransaction{}}
	who, err := ownerOf(dir)
	if who == byKafka {
		r.Owner = "kafka"
	}
	all := measure(store)
	for _, topic := range topics {
		r.Partitions = append(r.Partitions, all.of(topic.Name(), topic.Partitions())...)
		for _, p := range topic.Partitions() {
			for _, open := range p.OpenTransactions() {
				r.OpenTransactions = append(r.OpenTransactions, openTransaction{topic.Name(), p.ID(), open.Producer, open.First})
			}
		}
	}
	return r, err
}

func (r statReport) String() string {
	t := table.New("TOPIC", ">PARTITION", ">START", ">END", ">DURABLE", ">SEGMENTS", ">SIZE", ">CACHED")
	for _, p := range r.Partitions {
		cached := "-"
		if p.CachedBytes >= 0 {
			cached = roughSize(p.CachedBytes)
		}
		t.Add(p.Topic, p.Partition, p.Start, p.End, p.Durable, p.Segments, roughSize(p.Bytes), cached)
	}
	store, writer := fmt.Sprintf("epoch %d", r.Epoch), "no writer"
	if r.Owner == "kafka" {
		store = "Kafka's directory"
	}
	if r.Locked {
		writer = "a writer has it open"
	}
	_, bytes := totals(r.Partitions)
	text := fmt.Sprintf("%s\n%s, %s; %s; %s\n", t, counted(len(r.Partitions), "partition"), roughSize(bytes), store, writer)
	if len(r.OpenTransactions) == 0 {
		return text
	}
	t = table.New("TOPIC", ">PARTITION", ">PRODUCER", ">FIRST")
	for _, open := range r.OpenTransactions {
		t.Add(open.Topic, open.Partition, open.Producer, open.First)
	}
	return fmt.Sprintf("%s\nOpen transactions, at which readers stop ('furrow abort' ends one):\n%s", text, t)
}
