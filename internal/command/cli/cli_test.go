package cli_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
)

// patience turns a hang into a failure. No passing test waits for it.
const patience = 30 * time.Second

type result struct {
	code           int
	stdout, stderr string
}

func run(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	code := app.Run(ctx, args, cli.Streams{In: strings.NewReader(stdin), Out: &stdout, Err: &stderr})
	if ctx.Err() != nil {
		t.Fatalf("furrow %q did not end", args)
	}
	return result{code, stdout.String(), stderr.String()}
}

// succeed runs a command that must exit 0 in silence, and returns its output.
func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	r := run(t, stdin, args...)
	if r.code != 0 || r.stderr != "" {
		t.Fatalf("furrow %q: exit %d: %s", args, r.code, r.stderr)
	}
	return r.stdout
}

func (r result) wantExit(t *testing.T, code int, messages ...string) {
	t.Helper()
	if r.code != code {
		t.Errorf("exit %d, want %d: %s", r.code, code, r.stderr)
	}
	for _, message := range messages {
		if !strings.Contains(r.stderr, message) {
			t.Errorf("standard error lacks %q:\n%s", message, r.stderr)
		}
	}
}

func wantConsumed(t *testing.T, want, dir string, flags ...string) {
	t.Helper()
	if got := succeed(t, "", append([]string{"consume", dir, "t"}, flags...)...); got != want {
		t.Errorf("consume %q\n got %.400q\nwant %.400q", flags, got, want)
	}
}

// running is a command that the test talks to through pipes.
type running struct {
	stdin     *io.PipeWriter
	stdout    *bufio.Reader
	interrupt context.CancelFunc
	done      chan result
}

func start(t *testing.T, args ...string) *running {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	inReader, inWriter := io.Pipe()
	outReader, outWriter := io.Pipe()
	r := &running{inWriter, bufio.NewReader(outReader), cancel, make(chan result, 1)}
	go func() {
		var stderr strings.Builder
		code := app.Run(ctx, args, cli.Streams{In: inReader, Out: outWriter, Err: &stderr})
		_, _ = inReader.Close(), outWriter.Close()
		r.done <- result{code: code, stderr: stderr.String()}
		close(r.done)
	}()
	watchdog := time.AfterFunc(patience, func() {
		t.Errorf("furrow %q did not end", args)
		cancel()
	})
	t.Cleanup(func() {
		watchdog.Stop()
		<-r.done
	})
	return r
}

func (r *running) send(t *testing.T, text string) {
	t.Helper()
	_, err := io.WriteString(r.stdin, text)
	check(t, err)
}

func (r *running) wantLine(t *testing.T, want string) {
	t.Helper()
	if got, err := r.stdout.ReadString('\n'); got != want+"\n" {
		t.Fatalf("got line %q, %v; want %q", got, err, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// withTopic lends fn the topic "t" of dir, set up by the library.
func withTopic(t *testing.T, dir string, cfg log.Config, fn func(*log.Topic)) {
	t.Helper()
	store, err := log.Open(dir, log.Options{})
	check(t, err)
	defer func() { check(t, store.Close()) }()
	topic, err := store.EnsureTopic("t", cfg)
	check(t, err)
	if fn != nil {
		fn(topic)
	}
}

func TestRefusedCommandCreatesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	good := writeFile(t, "good", "line\n")
	for _, c := range []struct {
		line    string
		code    int
		message string
	}{
		{"", 2, "missing COMMAND"},
		{"prodcue DIR t", 2, "Did you mean"},
		{"--json stat DIR", 2, "--json; a command's flags go after its name"},
		{"topics -y delete DIR t", 2, "-y; a command's flags go after its name"},
		{"-v", 2, "unknown flag: -v"},
		{"--version extra", 2, `unknown command "extra"`},
		{"stta DIR --json", 2, "Did you mean stat"},
		{"produce DIR", 2, "missing TOPIC"},
		{"produce DIR a/b", 2, `"a/b"`},
		{"produce DIR ..", 2, `".."`},
		{"produce DIR t --bogus", 2, "--bogus"},
		{"produce DIR t --format xml", 2, "want lines or json"},
		{"produce DIR t --compression zip", 2, "zstd"},
		{"produce DIR t --partitions 0", 2, "from 1 to 10000"},
		{"produce DIR t --segment-bytes big", 2, "64KiB"},
		{"produce DIR t --segment-bytes 2GiB", 2, "want a size from"},
		{"produce DIR t --max-append-bytes 257MiB", 2, "256MiB"},
		{"produce DIR t --key-separator=", 2, "at least one character"},
		{"produce DIR t --key-separator : --format json", 2, "goes with --format lines"},
		{"produce DIR t GOOD absent\x1b.txt", 1, `cannot read absent\x1b.txt`},
		{"produce DIR t GOOD .", 1, "is a directory"},
		{"serve DIR --listen 9092", 2, "want HOST:PORT"},
		{"serve DIR --listen :0", 2, "not on loopback"},
		{"serve DIR --listen [::]:0 --users-file GOOD", 2, "not on loopback"},
		{"serve DIR --listen 0.0.0.0:0 --tls-cert-file GOOD --tls-key-file GOOD", 2, "not on loopback"},
		{"serve DIR --listen localhost:0 --advertise localhost", 2, "--advertise"},
		{"serve DIR --listen localhost:0 --advertise 0.0.0.0:1", 2, "--advertise"},
		{"serve DIR --listen localhost:0 --users-file=", 2, "--users-file is empty"},
		{"serve DIR --listen localhost:0 --users-file GOOD", 1, "line 1: want NAME:PASSWORD"},
		{"serve DIR --listen localhost:0 --tls-key-file GOOD", 2, "go together"},
		{"serve DIR --listen localhost:0 --tls-cert-file GOOD --tls-key-file GOOD", 1, "PEM"},
		{"serve DIR --listen localhost:0 --drop-oldest", 2, "needs --max-bytes"},
		{"serve DIR --listen localhost:0 --max-request-bytes 1MiB --max-buffered-bytes 2MiB", 2, "four times"},
		{"consume DIR t", 1, "does not exist"},
		{"consume DIR t extra", 2, `unexpected argument "extra"`},
		{"consume DIR t --count -1", 2, "0 or more"},
		{"consume DIR t --from -5", 2, "--last"},
		{"consume DIR t --from oldest --last 1", 2, "give one"},
	} {
		t.Run(c.line, func(t *testing.T) {
			args := strings.Fields(c.line)
			for i, arg := range args {
				args[i] = strings.NewReplacer("DIR", dir, "GOOD", good).Replace(arg)
			}
			r := run(t, "line\n", args...)
			r.wantExit(t, c.code, c.message)
			if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || r.stdout != "" {
				t.Fatalf("store: %v; output: %q", err, r.stdout)
			}
		})
	}
}
