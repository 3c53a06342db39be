package catalog

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
)

func catalogOf(topics ...Topic) (c Catalog) {
	for _, t := range topics {
		c.Put(t)
	}
	return c
}

func TestATopicsPartitions(t *testing.T) {
	for name, c := range map[string]struct {
		topic            Topic
		existing, strays []int
		count            int
	}{
		"whole":           {Topic{Partitions: 2}, []int{0, 1}, nil, 2},
		"being created":   {Topic{Partitions: 2, Creating: true}, nil, nil, 0},
		"growing":         {Topic{Partitions: 3, Creating: true, Held: []int{0}}, []int{0}, nil, 1},
		"some of Kafka's": {Topic{Held: []int{0, 2}}, []int{0, 2}, nil, 0},
		"with a copy":     {Topic{Held: []int{0, 20240101}}, []int{0, 20240101}, []int{20240101}, 0},
		"the state topic": {Topic{Name: StateTopic, Partitions: 2}, []int{0, 1}, []int{1}, 2},
	} {
		existing, strays, count := c.topic.Existing(), c.topic.Strays(), c.topic.Count()
		if !slices.Equal(existing, c.existing) || !slices.Equal(strays, c.strays) || count != c.count {
			t.Errorf("%s: existing %v, strays %v, count %d", name, existing, strays, count)
		}
	}
}

func TestParseDirName(t *testing.T) {
	for name, want := range map[string]bool{
		"a-0": true, "a-b-12": true, StateTopic + "-0": true,
		"a": false, "-0": false, "a-01": false, "a-+1": false, "a-0.bak": false, "a-2147483648": false, "__furrow_x-0": false,
	} {
		topic, id, ok := ParseDirName(name)
		if ok != want || ok && DirName(topic, id) != name {
			t.Errorf("%s: got %q, %d, %v", name, topic, id, ok)
		}
	}
}

func TestCheckNew(t *testing.T) {
	c := catalogOf(Topic{Name: "a.b"})
	for name, want := range map[string]error{"a.b": nil, "a-b": nil, "a_b": logerr.ErrInvalid} {
		if err := c.CheckNew(name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestParse(t *testing.T) {
	const topic = `{"name":"t","partitions":1}`
	for doc, want := range map[string]error{
		`{"format":1,"topics":[` + topic + `]}`:                           nil,
		"\ufeff" + `{"format":1,"topics":[]}`:                             nil,
		`{"format":99,"unknown":1}`:                                       logerr.ErrFormat,
		`{"topics":[]}`:                                                   logerr.ErrCorrupt,
		`{"format":1,"topics":[],"checksum":1}`:                           logerr.ErrCorrupt,
		`{"format":1,"topics":[` + topic + `,` + topic + `]}`:             logerr.ErrCorrupt,
		`{"format":1,"topics":[{"name":"t"}]}`:                            logerr.ErrCorrupt,
		`{"format":1,"topics":[{"name":"t","held":[2,1]}]}`:               logerr.ErrCorrupt,
		`{"format":1,"topics":[{"name":"../t","partitions":1}]}`:          logerr.ErrCorrupt,
		`{"format":1,"topics":[{"name":"t","partitions":1,"unknown":1}]}`: logerr.ErrCorrupt,
	} {
		if _, err := Parse([]byte(doc)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", doc, err, want)
		}
	}
}

func TestCopyReason(t *testing.T) {
	orders := Topic{Name: "orders", ID: ID{1}, Partitions: 2}
	stateOf := func(topic ID, id int32) directory {
		state := new(sidefile.State)
		state.Topic, state.Partition = topic, id
		return directory{state: state}
	}
	for name, c := range map[string]struct {
		dir   partitionDir
		found directory
		kafka []string
		want  string // in the reason; empty for a partition
	}{
		"listed":                    {dir: partitionDir{topic: "orders", id: 1}},
		"moved to another disk":     {dir: partitionDir{"orders", 1, Disk{ID: ID{9}}}, found: stateOf(orders.ID, 1)},
		"newer than the catalog":    {dir: partitionDir{topic: "orders", id: 2}, found: stateOf(orders.ID, 2)},
		"made by a broker":          {dir: partitionDir{topic: "orders", id: 2}, kafka: []string{sidefile.CleanShutdown}},
		"another partition's state": {dir: partitionDir{topic: "orders", id: 2}, found: stateOf(orders.ID, 0), want: "a partition 0"},
		"another topic's state":     {dir: partitionDir{topic: "old"}, found: stateOf(orders.ID, 0), want: `topic "orders"`},
		"named after a date":        {dir: partitionDir{topic: "orders", id: 20240101}, want: "can have a partition 20240101"},
		"beyond the count":          {dir: partitionDir{topic: "orders", id: 2}, want: "last partition is 1"},
	} {
		r := Root{Catalog: catalogOf(orders), KafkaFiles: c.kafka}
		got := r.copyReason(c.dir, c.found, nil)
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
