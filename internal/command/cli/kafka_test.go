package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// brokerDirectory has partition 1 alone of topic "t": a plain record, one in a
// transaction that producer 7 has left open, and another plain one.
func brokerDirectory(t *testing.T) operator {
	o := operator{t, t.TempDir()}
	var data []byte
	for i, value := range []string{"before", "open", "after"} {
		b, err := batch.Encoding{}.Append(nil, int64(i), 1000, batch.Record{Value: []byte(value)})
		check(t, err)
		if value == "open" {
			batch.Batch(b).SetProducer(batch.Producer{ID: 7, Transactional: true})
		}
		data = append(data, b...)
	}
	check(t, os.Mkdir(filepath.Join(o.dir, "t-1"), 0o700))
	check(t, os.WriteFile(filepath.Join(o.dir, "t-1", segment.Name(0, segment.Log)), data, 0o600))
	check(t, os.WriteFile(filepath.Join(o.dir, "recovery-point-offset-checkpoint"), []byte("0\n1\nt 1 3\n"), 0o600))
	return o
}

func TestTransactionThatKafkaLeftOpen(t *testing.T) {
	o := brokerDirectory(t)
	o.unchanged(func() {
		o.prints("stat DIR", "t 1 0 3 1 1", "Kafka's directory", "FIRST\nt 1 7 1\n")
		o.prints("stat DIR --json", `"owner":"kafka"`, `"end":3,"stable":1`, `"open_transactions":[{"topic":"t","partition":1,"producer":7,"first":1}]`)
		wantConsumed(t, "before\n", o.dir)
		wantConsumed(t, "before\nopen\nafter\n", o.dir, "--uncommitted")
		o.exits(1, "abort DIR t --producer 8 --yes", "no open transaction")
		if got := o.offered("abort DIR t --producer "); !slices.Equal(got, []string{"7"}) {
			t.Errorf("--producer completes to %q", got)
		}
	})
	o.needsConsent("abort DIR t --producer 7", "from offset 1 on", "is Kafka's")
	wantConsumed(t, "before\nafter\n", o.dir)
	o.prints("stat DIR --json", `"owner":"furrow"`, `"open_transactions":[]`)
	o.prints("dump DIR t --indexes", "abort marker, producer 7", "STABLE\n 7 1 3 4\n")
}

func TestKafkaDirectoryIsNotTakenOverUnasked(t *testing.T) {
	o := brokerDirectory(t)
	o.unchanged(func() {
		for _, line := range []string{"topics create DIR u", "consume DIR t --group g", "backup DIR DIR.copy", "topics configure DIR t --sync manual"} {
			o.exits(1, line, "is Kafka's", "--yes")
		}
		o.exits(1, "bench DIR", "is Kafka's")
		o.prints("topics list DIR", "t unknown 3")
	})
	o.needsConsent("topics configure DIR t --partitions 3", "adds 2 partitions", "is Kafka's")
	o.prints("topics list DIR", "t 3 3")
	brokerDirectory(t).exits(0, "produce DIR u", "is Kafka's")
}

func TestReportsOnDirectoriesThatKafkaWrote(t *testing.T) {
	root := os.Getenv("FURROW_KAFKA_FIXTURES")
	if root == "" {
		t.Skip("no log directories written by Kafka: set FURROW_KAFKA_FIXTURES to a directory of them")
	}
	type header struct {
		Type                         string
		Position, Count              int64
		CRC                          uint32
		First, Next, Bytes           int64 // as dump names them
		BaseOffset, LastOffset, Size int64 // as the fixtures do
	}
	cases, err := filepath.Glob(filepath.Join(root, "*", "lookups.json"))
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases in %s: %v", root, err)
	}
	for _, path := range cases {
		name := filepath.Base(filepath.Dir(path))
		t.Run(name, func(t *testing.T) {
			o := operator{t, t.TempDir()}
			check(t, os.CopyFS(o.dir, os.DirFS(filepath.Dir(path))))
			files := o.files()
			var about struct{ Topic, Expect string }
			check(t, json.Unmarshal([]byte(files[filepath.Join(o.dir, "lookups.json")]), &about))
			dump := "dump DIR " + about.Topic + " --indexes --records --json"
			o.unchanged(func() {
				if name == "legacy-v1" {
					o.exits(1, dump, "unsupported format")
					return
				}
				for _, line := range []string{"stat DIR", "topics list DIR", "topics show DIR " + about.Topic, "groups lag DIR"} {
					o.exits(0, line)
				}
				if name == "corrupt-middle" {
					wantIn(t, o.exits(1, dump), `"type":"damage"`)
					return
				}
				got := parseJSON[header](t, o.exits(0, dump))
				for _, want := range parseJSON[header](t, files[filepath.Join(o.dir, "batches.jsonl")]) {
					want := header{Type: "batch", Position: want.Position, Count: want.Count, CRC: want.CRC, First: want.BaseOffset, Next: want.LastOffset + 1, Bytes: want.Size}
					if !slices.Contains(got, want) {
						t.Fatalf("no %+v", want)
					}
				}
			})
		})
	}
}
