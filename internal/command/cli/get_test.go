package cli_test

import (
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestGetAndTombstone(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		dir := t.TempDir()
		withTopic(t, dir, log.Config{Partitions: 3, KeyIndex: indexed}, nil)
		succeed(t, "a:1\nb:2\na:3\nempty:\n\xff:raw\n", "produce", dir, "t", "--key-separator", ":")
		succeed(t, "b\r\n\r\n", "produce", dir, "t", "--tombstone")
		run(t, "a \n", "produce", dir, "t", "--tombstone").wantExit(t, 1, "white space")
		run(t, "a\rb\r", "produce", dir, "t", "--tombstone").wantExit(t, 1, "has a CR")
		for i, partition := range []string{"0", "2", "1"} {
			line := `{"key":"moved","value":"` + partition + `","timestamp":170000000000` + "131"[i:i+1] + "}"
			succeed(t, line, "produce", dir, "t", "--format", "json", "--partition", partition)
		}
		for args, want := range map[string]string{
			"a": "3\n", "a --key-separator =": "a=3\n", "empty": "\n", "--base64 /w==": "raw\n", "moved": "2\n", "moved --partition 1": "1\n",
		} {
			if got := succeed(t, "", append([]string{"get", dir, "t"}, strings.Fields(args)...)...); got != want {
				t.Errorf("get %s: %q, want %q", args, got, want)
			}
		}
		run(t, "", "get", dir, "t", "b").wantExit(t, 1, "tombstone")
		run(t, "", "get", dir, "t", "c").wantExit(t, 1, `no record with the key "c"`)
		run(t, "", "get", dir, "t", "a", "--format", "kcat").wantExit(t, 2, "for produce")
		wantConsumed(t, "", dir, "--key", "")
	}
}

func TestConsumeByKeyAndUntil(t *testing.T) {
	for _, indexed := range []bool{false, true} {
		dir := t.TempDir()
		withTopic(t, dir, log.Config{KeyIndex: indexed}, nil)
		succeed(t, `{"key":"a","value":"0","timestamp":1700000000000}
			{"key":"","value":"1","timestamp":1700000001000}
			{"key":"a","value":"2","timestamp":1700000002000}
			{"value":"3","timestamp":1700000003000}
			{"key":"a","value":"4","timestamp":1700000004000}`, "produce", dir, "t", "--format", "json")
		for _, c := range [][2]string{
			{"--key a", "024"}, {"--key=", "1"}, {"--key YQ== --base64 --from 1", "24"}, {"--key a --last 2", "24"},
			{"--key a --follow --count 3", "024"}, {"--key a --until 4", "02"}, {"--key a --until 4 --last 1", "2"},
			{"--until 0", ""}, {"--until 0 --last 1", ""}, {"--until 99", "01234"}, {"--from 3 --until 1", ""}, {"--until 3 --last 2", "12"},
			{"--until 2023-11-14T22:13:22Z", "01"}, {"--until 2030-01-01", "01234"},
			{"--group g --until 3", "012"}, {"--group g --until 1", ""}, {"--group g", "34"},
		} {
			want := ""
			for _, value := range c[1] {
				want += string(value) + "\n"
			}
			wantConsumed(t, want, dir, strings.Fields(c[0])...)
		}
		run(t, "", "consume", dir, "t", "--key", "a", "--group", "g").wantExit(t, 2, "--key does not go with --group")
		run(t, "", "consume", dir, "t", "--until", "1", "-f").wantExit(t, 2, "give one")
	}
}

func TestNewGroupIsWarnedOfRetainUntilConsumed(t *testing.T) {
	dir := t.TempDir()
	withTopic(t, dir, log.Config{Partitions: 2, RetainUntilConsumed: true}, nil)
	run(t, "", "consume", dir, "t", "--group", "first", "--partition", "1").wantExit(t, 0, "will be deleted")
	wantConsumed(t, "", dir, "--group", "first")
	run(t, "", "consume", dir, "t", "--group", "second").wantExit(t, 0, "also wait for this group")
}
