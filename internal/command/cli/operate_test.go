package cli_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

// operator runs command lines in which DIR stands for a directory.
type operator struct {
	*testing.T
	dir string
}

// newOperator has a store whose topic "t" holds lines.
func newOperator(t *testing.T, lines string, flags ...string) operator {
	t.Helper()
	o := operator{t, filepath.Join(t.TempDir(), "data")}
	succeed(t, lines, append([]string{"produce", o.dir, "t"}, flags...)...)
	return o
}

func (o operator) args(line string) []string {
	args := strings.Fields(line)
	for i, arg := range args {
		args[i] = strings.Replace(arg, "DIR", o.dir, 1)
	}
	return args
}

// exits wants that code and those messages, and returns the output.
func (o operator) exits(code int, line string, messages ...string) string {
	o.Helper()
	r := run(o.T, "", o.args(line)...)
	r.wantExit(o.T, code, messages...)
	if o.Failed() {
		o.Fatalf("furrow %s", line)
	}
	return r.stdout
}

// prints wants success, and an output that holds each text. Runs of spaces count as one.
func (o operator) prints(line string, texts ...string) {
	o.Helper()
	wantIn(o.T, o.exits(0, line), texts...)
}

func wantIn(t *testing.T, output string, texts ...string) {
	t.Helper()
	squeezed := strings.Join(strings.FieldsFunc(output, func(r rune) bool { return r == ' ' }), " ")
	for _, text := range texts {
		if !strings.Contains(squeezed, text) {
			t.Fatalf("the output lacks %q:\n%s", text, output)
		}
	}
}

// needsConsent wants the line to say those things and change no byte, both without
// --yes and as a dry run. Then it runs it with --yes, and returns the output.
func (o operator) needsConsent(line string, warnings ...string) string {
	o.Helper()
	o.unchanged(func() {
		o.exits(1, line, append(warnings, "--yes")...)
		o.exits(0, line+" --dry-run", append(warnings, "nothing was changed")...)
	})
	return o.exits(0, line+" --yes", warnings...)
}

func (o operator) unchanged(during func()) {
	o.Helper()
	before := o.files()
	during()
	if !maps.Equal(before, o.files()) {
		o.Fatal("the directory has changed")
	}
}

func (o operator) files() map[string]string {
	o.Helper()
	files := map[string]string{}
	check(o.T, filepath.WalkDir(o.dir, func(path string, e fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !e.IsDir() {
			data, err = os.ReadFile(path)
		}
		files[path] = string(data)
		return err
	}))
	return files
}

// open returns the store, which is closed at the end of the test if not before.
func (o operator) open(opts log.Options) (*log.Store, *log.Topic) {
	o.Helper()
	store, err := log.Open(o.dir, opts)
	check(o.T, err)
	o.Cleanup(func() { check(o.T, store.Close()) })
	topic, err := store.Topic("t")
	check(o.T, err)
	return store, topic
}

func (o operator) config() log.Config {
	o.Helper()
	_, topic := o.open(log.Options{ReadOnly: true})
	return topic.Config()
}

func parseJSON[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		check(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

var (
	reports = []string{"stat DIR", "topics list DIR", "topics show DIR t", "groups list DIR", "groups lag DIR", "dump DIR t --indexes --records", "verify DIR"}
	changes = []string{
		"topics create DIR u", "topics configure DIR t --sync manual", "topics delete DIR t", "groups reset DIR g t --to newest",
		"groups delete DIR g", "consume DIR t --group g", "compact DIR t", "truncate DIR t --reset 0", "abort DIR t --producer 1",
		"repair DIR", "backup DIR DIR.copy",
	}
)

func TestLiveStoreGivesReportsAndRefusesChanges(t *testing.T) {
	o := newOperator(t, "a\nb\n")
	o.exits(0, "consume DIR t --group g --count 1")
	o.open(log.Options{})
	o.unchanged(func() {
		for _, line := range reports {
			o.exits(0, line)
			if text := o.exits(0, line+" --json"); len(parseJSON[map[string]json.RawMessage](t, text)) == 0 {
				t.Errorf("furrow %s --json printed nothing", line)
			}
		}
		o.prints("stat DIR", "t 0 0 2 2 1", "epoch 2; a writer has it open")
		o.prints("groups reset DIR g t --to oldest --dry-run", "g t 0 1 0 2")
		for _, line := range changes {
			o.exits(1, line+" --yes", "store is locked", "stop that one")
		}
		o.exits(1, "backup DIR DIR.copy", "admin.Serve")
		if runtime.GOOS == "linux" {
			o.exits(1, "topics delete DIR t", fmt.Sprint("process ", os.Getpid()))
		}
	})
}

func TestMistypedDirectoryBecomesNoStore(t *testing.T) {
	parent := operator{t, t.TempDir()}
	check(t, os.MkdirAll(filepath.Join(parent.dir, "photos", "2024-1"), 0o700))
	parent.unchanged(func() {
		for _, name := range []string{"absent", "photos"} {
			o := operator{t, filepath.Join(parent.dir, name)}
			for _, line := range changes {
				o.exits(1, line+" --yes", "no store at")
			}
			o.exits(1, "stat DIR", "no store at")
		}
	})
	operator{t, t.TempDir()}.prints("topics create DIR t --partitions 3", "partitions 3")
}

func TestWrongUsage(t *testing.T) {
	o := newOperator(t, "a\nb\n", "--partitions", "2")
	o.unchanged(func() {
		for line, message := range map[string]string{
			"topics":                                  "missing COMMAND",
			"topics DIR --json":                       "want one of configure, create, delete, list, show",
			"groups lga DIR":                          "Did you mean lag",
			"completion tcsh":                         "unknown command",
			"completion bash extra":                   "unexpected argument",
			"help topics bogus":                       "unknown command",
			"help stat extra":                         "unexpected argument",
			"--version extra":                         "unknown command",
			"topics list DIR extra":                   "unexpected argument",
			"topics create DIR a/b":                   `"a/b"`,
			"topics configure DIR t":                  "name a setting",
			"topics configure DIR t --compact false":  "unexpected argument",
			"topics configure DIR t --retain-age 7":   "with its unit",
			"topics configure DIR t --retain-age 0":   "unlimited",
			"topics configure DIR t --retain-bytes 0": "unlimited",
			"topics configure DIR t --sync=":          "always, periodic, manual",
			"groups reset DIR g t":                    "missing --to",
			"groups reset DIR g t --to 1":             "needs --partition",
			"truncate DIR t":                          "give one of",
			"truncate DIR t --before 1 --after 1":     "give one of",
			"truncate DIR t --after 0":                "needs --partition",
			"truncate DIR t --reset 0":                "needs --partition",
			"abort DIR t":                             "missing --producer",
			"dump":                                    "missing PATH",
			"dump DIR t --from 1":                     "needs --partition",
			"dump DIR/t-0 --partition 0":              "goes with",
			"consume DIR t --group=":                  "is empty",
			"consume DIR t --group g --from oldest":   "groups reset",
			"consume DIR t --group g --last 1":        "groups reset",
			"consume DIR t --group g --follow":        "takes what is there now",
			"consume DIR t --group g --uncommitted":   "only what is committed",
			"bench DIR --max-bytes 1KiB":              "no room",
			"backup DIR":                              "missing DEST",
		} {
			if out := o.exits(2, line, message); out != "" {
				t.Errorf("furrow %s printed %q", line, out)
			}
		}
	})
}

// offered returns what a shell would be given for the last word of line.
func (o operator) offered(line string) (words []string) {
	o.Helper()
	args := o.args("__completeNoDesc " + line)
	if strings.HasSuffix(line, " ") {
		args = append(args, "")
	}
	return slices.DeleteFunc(strings.Fields(run(o.T, "", args...).stdout), func(word string) bool { return word[0] == ':' })
}

func TestCompletion(t *testing.T) {
	o := newOperator(t, "a\n", "--partitions", "2")
	o.exits(0, "topics create DIR other")
	o.exits(0, "consume DIR t --group billing")
	o.unchanged(func() {
		for line, want := range map[string]string{
			"groups l":                          "lag list",
			"consume DIR ":                      "other t",
			"stat DIR t o":                      "other",
			"consume DIR t ":                    "",
			"consume DIR.absent ":               "",
			"groups reset DIR ":                 "billing",
			"groups reset DIR billing ":         "other t",
			"groups reset DIR billing t --to ":  "oldest newest",
			"consume DIR t --group ":            "billing",
			"dump DIR t --partition ":           "0 1",
			"consume DIR t --format ":           "lines json",
			"topics configure DIR t --sync ":    "always periodic manual",
			"topics create DIR u --retain-age ": "unlimited",
		} {
			if got := strings.Join(o.offered(line), " "); got != want {
				t.Errorf("%q completes to %q, want %q", line, got, want)
			}
		}
	})
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	o := operator{T: t}
	lines := []string{""}
	for i := 0; i < len(lines); i++ {
		help := o.exits(0, lines[i]+"--help")
		_, examples, _ := strings.Cut(help, "\nExamples:\n")
		examples, _, _ = strings.Cut(strings.ReplaceAll(examples, "\\\n", ""), "\n\n")
		calls := regexp.MustCompile(`furrow [^|&>)\n]*`).FindAllString(examples, -1)
		if len(calls) == 0 {
			t.Errorf("furrow %s--help has no example", lines[i])
		}
		for _, call := range calls {
			o.exits(0, strings.TrimPrefix(call, "furrow")+" --help") // which parses the flags, and does no more
		}
		if strings.Contains(help, "[command] --help") {
			for _, name := range o.offered(lines[i] + " ") {
				lines = append(lines, lines[i]+name+" ")
			}
		}
	}
	if !slices.Contains(lines, "groups reset ") {
		t.Errorf("found only %q", lines)
	}
	o.prints("--version", "furrow ", runtime.Version())
}
