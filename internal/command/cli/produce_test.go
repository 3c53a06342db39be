package cli_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func TestEachFileHasItsOwnEncodingAndEnd(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "\ufeffpiped", "produce", dir, "t",
		writeFile(t, "windows", "\ufeffa\r\n\r\nb"), writeFile(t, "empty", ""), "-",
		writeFile(t, "utf16", "\xff\xfe\xe9\x00\r\x00\n\x00"), writeFile(t, "raw", "\xe9\x1b[0m\n"))
	wantConsumed(t, "a\n\nb\npiped\né\n\xe9\x1b[0m\n", dir)
}

func TestEmptyInputCreatesTheTopic(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	succeed(t, "", "produce", dir, "t")
	wantConsumed(t, "", dir)
}

func TestJSONCopyLosesNothing(t *testing.T) {
	const records = `{"partition":0,"offset":0,"timestamp":-1,"key":null,"value":"","headers":[]}
{"partition":0,"offset":1,"timestamp":0,"key":"","value":null,"headers":[{"key":"d","value":null},{"key":"d","value":""}]}
{"partition":0,"offset":2,"timestamp":1700000000123,"key_base64":"/w==","value":"a\nb\u0000🔑","headers":[{"key":"","value_base64":"gA=="}]}
{"partition":0,"offset":3,"timestamp":-1,"key":"k","value_base64":"wyg=","headers":[]}
`
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		dir := t.TempDir()
		succeed(t, records, "produce", dir, "t", "--format", "json", "--compression", codec)
		wantConsumed(t, records, dir, "--format", "json")
	}
}

func TestKeysChooseThePartition(t *testing.T) {
	dir := t.TempDir()
	var input strings.Builder
	want := make([]string, 3)
	withTopic(t, t.TempDir(), log.Config{Partitions: 3}, func(topic *log.Topic) {
		for i := range 30 {
			key := fmt.Sprint("user-", i%10)
			fmt.Fprintf(&input, "%s\t%d\tx\n", key, i)
			want[topic.PartitionFor([]byte(key)).ID()] += fmt.Sprintf("%s=%d\tx\n", key, i)
		}
	})
	succeed(t, input.String(), "produce", dir, "t", "--partitions", "3", "--key-separator", `\t`)
	for id, lines := range want {
		wantConsumed(t, lines, dir, "--partition", fmt.Sprint(id), "--key-separator", "=")
	}
}

func TestBadLineKeepsWhatCameBefore(t *testing.T) {
	dir := t.TempDir()
	first := writeFile(t, "first.jsonl", `{"value":"a"}`)
	second := writeFile(t, "second.jsonl", `{"value":"b"}`+"\n\n"+`{"id":7}`+"\n"+`{"value":"c"}`)
	run(t, "", "produce", dir, "t", first, second, "--format", "json").
		wantExit(t, 1, second+", line 3:", `unknown field "id"`, "--format lines", "2 records stored")
	wantConsumed(t, "a\nb\n", dir)
}

func TestCompactedTopicRefusesOnlyTheKeylessLine(t *testing.T) {
	dir := t.TempDir()
	withTopic(t, dir, log.Config{Compact: true}, nil)
	run(t, "k:a\n\nk:b\n", "produce", dir, "t", "--key-separator", ":").
		wantExit(t, 1, "standard input, line 2:", "needs a key", "1 record stored")
	wantConsumed(t, "a\n", dir)
}

func TestAppendLimit(t *testing.T) {
	// The first passes the parser and is refused by the log, for its framing.
	for _, size := range []int{16 << 20, 17 << 20} {
		dir := t.TempDir()
		rest := strings.Repeat("x", size) + "\nafter\n"
		run(t, "before\n"+rest, "produce", dir, "t").wantExit(t, 1, "line 2:", "16MiB", "--max-append-bytes", "1 record stored")
		wantConsumed(t, "before\n", dir)

		succeed(t, rest, "produce", dir, "t", "--max-append-bytes", "18MiB")
		wantConsumed(t, "before\n"+rest, dir)
	}
}

func TestBatchesFitASmallAppendLimit(t *testing.T) {
	dir := t.TempDir()
	lines := strings.Repeat("a line of some length\n", 500)
	succeed(t, lines, "produce", dir, "t", "--max-append-bytes", "2KiB")
	wantConsumed(t, lines, dir)
}

func TestOnlyNamedSettingsChange(t *testing.T) {
	dir := t.TempDir()
	want := log.Config{Partitions: 2, Sync: log.SyncManual, Compression: log.Zstd, RetainAge: time.Hour, SegmentBytes: 1 << 20}
	withTopic(t, dir, want, nil)
	wantConfig := func() {
		t.Helper()
		store, err := log.Open(dir, log.Options{ReadOnly: true})
		check(t, err)
		defer func() { check(t, store.Close()) }()
		topic, err := store.Topic("t")
		check(t, err)
		if got := topic.Config(); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}

	succeed(t, "a\n", "produce", dir, "t")
	wantConfig()

	run(t, "b\n", "produce", dir, "t", "--partitions", "3", "--compression", "gzip").wantExit(t, 1, "partition count is 2, not 3")
	wantConfig()

	succeed(t, "", "produce", dir, "t", "--partitions", "2", "--compression", "none")
	want.Compression = log.Uncompressed
	wantConfig()
	wantConsumed(t, "a\n", dir)
}

func TestSegmentsKeepToTheirSize(t *testing.T) {
	seed := rand.Uint64()
	rng := rand.New(rand.NewPCG(seed, 0))
	var input strings.Builder
	for range 200 {
		noise := make([]byte, rng.IntN(2000))
		for i := range noise {
			noise[i] = byte(rng.Uint32())
		}
		fmt.Fprintf(&input, "{\"value_base64\":%q}\n", base64.StdEncoding.EncodeToString(noise))
	}
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		dir := t.TempDir()
		succeed(t, input.String(), "produce", dir, "t", "--format", "json", "--segment-bytes", "16KiB", "--compression", codec)
		segments, err := filepath.Glob(filepath.Join(dir, "t-0", "*.log"))
		check(t, err)
		if len(segments) < 8 || len(segments) > 20 {
			t.Errorf("seed %d, %s: about 200 KB made %d segments", seed, codec, len(segments))
		}
		for _, path := range segments {
			info, err := os.Stat(path)
			check(t, err)
			if info.Size() > 16<<10 {
				t.Errorf("seed %d, %s: %s has %d bytes", seed, codec, info.Name(), info.Size())
			}
		}
	}
}

func TestIdleInputIsAppendedAndAnInterruptKeepsIt(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "", "produce", dir, "t")
	follower := start(t, "consume", dir, "t", "--follow")
	producer := start(t, "produce", dir, "t")

	producer.send(t, "a\nha")
	follower.wantLine(t, "a")
	producer.send(t, "lf\nunfinished")
	follower.wantLine(t, "half")

	producer.interrupt()
	(<-producer.done).wantExit(t, 1, "line 3: interrupted", "2 records stored")
	follower.interrupt()
	(<-follower.done).wantExit(t, 0)
	wantConsumed(t, "a\nhalf\n", dir)
}

func TestKeysNeedTheCountOfAPartialKafkaTopic(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "t-2"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "t-2", "00000000000000000000.log"), nil, 0o600))
	run(t, `{"value":"a"}`+"\n"+`{"key":"k","value":"b"}`, "produce", dir, "t", "--format", "json").
		wantExit(t, 1, "line 2:", "--partitions", "1 record stored")
	wantConsumed(t, "a\n", dir, "--partition", "2")

	succeed(t, "k:b", "produce", dir, "t", "--key-separator", ":", "--partitions", "3")
	wantConsumed(t, "b\n", dir, "--last", "1")
}

func TestLockedStoreIsAFailure(t *testing.T) {
	dir := t.TempDir()
	withTopic(t, dir, log.Config{}, func(*log.Topic) {
		run(t, "a\n", "produce", dir, "t").wantExit(t, 1, "locked")
	})
}

func TestProduceMakesNoStoreInsideAPartition(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "line", "produce", dir, "t")
	partition := filepath.Join(dir, "t-0")
	run(t, "line", "produce", partition, "t").wantExit(t, 1, "is a partition, not a store")
	run(t, "", "stat", partition).wantExit(t, 1, "no store at")
}

func TestProduceToOnePartition(t *testing.T) {
	dir := t.TempDir()
	run(t, "a\n", "produce", dir, "t", "--partition", "2").wantExit(t, 2, "no partition 2", "--partitions")
	succeed(t, "a:1\nb:2\nc:3\n", "produce", dir, "t", "--partitions", "3", "--partition", "2", "--key-separator", ":")
	wantConsumed(t, "1\n2\n3\n", dir, "--partition", "2")
	run(t, "a\n", "produce", dir, "t", "--partition", "3").wantExit(t, 1, "partition 3")
	wantConsumed(t, "1\n2\n3\n", dir)
}

func TestTimestampsInSecondsGetOneWarning(t *testing.T) {
	dir := t.TempDir()
	lines := `{"ts":1700000000000,"payload":"a"}` + strings.Repeat("\n"+`{"ts":1700000000,"payload":"b"}`, 2)
	r := run(t, lines, "produce", dir, "t", "--format", "kcat")
	r.wantExit(t, 0, "line 2: timestamp 1700000000 looks like seconds", "1970-01-20, not 2023-11-14. A search by time")
	if strings.Count(r.stderr, "\n") != 1 {
		t.Errorf("want one warning:\n%s", r.stderr)
	}
	wantConsumed(t, "a\nb\nb\n", dir)
}
