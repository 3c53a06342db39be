package cli_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
)

func appendTo(t *testing.T, topic *log.Topic, id int, rec log.Record) {
	t.Helper()
	p, err := topic.Partition(id)
	check(t, err)
	_, err = p.Append(rec)
	check(t, err)
}

// hourly returns a store with a to g, an hour apart from 2024-01-01T00:00Z, in
// three of four partitions.
func hourly(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	withTopic(t, dir, log.Config{Partitions: 4}, func(topic *log.Topic) {
		for i, id := range []int{3, 0, 0, 1, 3, 0, 1} {
			appendTo(t, topic, id, log.Record{Time: time.Date(2024, 1, 1, i, 0, 0, 0, time.UTC), Value: []byte{'a' + byte(i)}})
		}
	})
	return dir
}

func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestSelection(t *testing.T) {
	dir := hourly(t)
	before := snapshot(t, dir)
	for flags, want := range map[string]string{
		"":                                 "abcdefg",
		"--from oldest --uncommitted":      "abcdefg",
		"--from newest":                    "",
		"--from 2024-01-01T03:00:00Z":      "defg",
		"--from 2024-01-01T05:30:00Z":      "g",
		"--from 1960-01-01":                "abcdefg",
		"--from 15m":                       "",
		"--partition 0":                    "bcf",
		"--partition 2":                    "",
		"--partition 0 --from 1":           "cf",
		"--partition 0 --from 3":           "",
		"--partition 0 --last 2":           "cf",
		"--count 0":                        "",
		"--count 0 --follow":               "",
		"--count 4":                        "abcd",
		"--count 7 --follow":               "abcdefg",
		"--count 99":                       "abcdefg",
		"--last 0":                         "",
		"--last 4":                         "defg",
		"--last 9999999999":                "abcdefg",
		"--last 4 --count 2":               "de",
		"--partition 3 --from 1 --count 1": "e",
	} {
		var lines string
		for _, c := range want {
			lines += string(c) + "\n"
		}
		wantConsumed(t, lines, dir, strings.Fields(flags)...)
	}
	if !maps.Equal(before, snapshot(t, dir)) {
		t.Error("consume changed the store")
	}
}

func TestLastIsTheTailOfTheWholeOutput(t *testing.T) {
	dir := t.TempDir()
	var input strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&input, "{\"key\":\"%d\",\"value\":\"%d\",\"timestamp\":%d}\n", i, i, i/7)
	}
	succeed(t, input.String(), "produce", dir, "t", "--format", "json", "--partitions", "5", "--segment-bytes", "32KiB")
	all := strings.SplitAfter(succeed(t, "", "consume", dir, "t"), "\n")
	if len(all) != 5001 {
		t.Fatalf("got %d lines", len(all)-1)
	}
	for _, n := range []int{1, 3, 10, 4999} {
		wantConsumed(t, strings.Join(all[5000-n:], ""), dir, "--last", fmt.Sprint(n))
	}
}

func TestRecordsOfOneAppendComeBackInOrder(t *testing.T) {
	dir := t.TempDir()
	var input, want string
	for i := range 10 {
		input += fmt.Sprintf("{\"value\":\"%d\",\"timestamp\":5}\n", i)
		want += fmt.Sprintln(i)
	}
	succeed(t, input, "produce", dir, "t", "--format", "json", "--partitions", "3")
	wantConsumed(t, want, dir)
	wantConsumed(t, "8\n9\n", dir, "--last", "2")
}

func TestWhatIsNotThereIsNamed(t *testing.T) {
	dir := hourly(t)
	run(t, "", "consume", dir, "other").wantExit(t, 1, `no topic "other"`, "which has t")
	run(t, "", "consume", dir, "t", "--partition", "4").wantExit(t, 1, "no partition 4", "0, 1, 2, 3")
	run(t, "", "consume", dir, "t", "--from", "0").wantExit(t, 2, "needs --partition")
	run(t, "", "consume", dir, "t", "--from", "4", "--partition", "0").wantExit(t, 1, "out of range", "3")
}

func TestKafkaDirectoryWithOnePartitionAtAHighOffset(t *testing.T) {
	made := t.TempDir()
	succeed(t, `{"value":"v","timestamp":5}`, "produce", made, "t", "--format", "json")
	segment, err := os.ReadFile(filepath.Join(made, "t-0", "00000000000000000000.log"))
	check(t, err)
	copy(segment, "\x00\x20\x00\x00\x00\x00\x00\x01") // the base offset is outside the checksum

	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "t-12"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "t-12", "00009007199254740993.log"), segment, 0o600))
	const want = `{"partition":12,"offset":9007199254740993,"timestamp":5,"key":null,"value":"v","headers":[]}` + "\n"
	wantConsumed(t, want, dir, "--format", "json", "--from", "9007199254740993")
	wantConsumed(t, want, dir, "--format", "json", "--partition", "12", "--last", "1")
}

func TestFollowCoversEveryPartition(t *testing.T) {
	dir := hourly(t)
	follower := start(t, "consume", dir, "t", "--last", "1", "--follow", "--count", "5")
	follower.wantLine(t, "g")
	withTopic(t, dir, log.Config{}, func(topic *log.Topic) {
		for id := range 4 {
			appendTo(t, topic, id, log.Record{Value: fmt.Append(nil, "new ", id)})
			follower.wantLine(t, fmt.Sprint("new ", id))
		}
	})
	(<-follower.done).wantExit(t, 0)
}

func TestInterruptEndsAWriteThatNobodyReads(t *testing.T) {
	dir := t.TempDir()
	succeed(t, strings.Repeat("more than the pipe holds\n", 1000), "produce", dir, "t")
	consumer := start(t, "consume", dir, "t")
	_, err := consumer.stdout.Peek(1)
	check(t, err)
	consumer.interrupt()
	(<-consumer.done).wantExit(t, 1, "interrupted")
}

func TestDamageIsReportedAfterTheGoodRecords(t *testing.T) {
	dir, _ := damagedStore(t)

	r := run(t, "", "consume", dir, "t")
	r.wantExit(t, 1, "damaged", "00000000000000000000.log")
	if r.stdout != "first\n" {
		t.Errorf("got %q", r.stdout)
	}
	wantConsumed(t, "first\n", dir, "--count", "1")
	wantConsumed(t, "third\n", dir, "--last", "1")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestFailedOutputIsAFailure(t *testing.T) {
	var stderr strings.Builder
	code := app.Run(t.Context(), []string{"consume", hourly(t), "t", "--count", "1"}, cli.Streams{Out: fullDisk{}, Err: &stderr})
	result{code: code, stderr: stderr.String()}.wantExit(t, 1, "disk full")
}
