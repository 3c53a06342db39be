package clients

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
)

// patience turns a hang into a failure. No passing test waits for it.
const patience = 2 * time.Minute

// beCommand makes the test's own binary the furrow command, which saves building that.
const beCommand = "FURROW_TEST_BE_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(beCommand) == "" {
		must(0, flag.Set("test.parallel", "20")) // the tests mostly wait; the command line can still lower it
		m.Run()
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1)) // ends with the test, however that ends
		stop()
	}()
	os.Exit(app.Run(ctx, os.Args[1:], cli.Streams{In: strings.NewReader(""), Out: os.Stdout, Err: os.Stderr}))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func unlessCanceled(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// process is a running "furrow serve".
type process struct {
	endpoint
	cmd *exec.Cmd
}

// serve starts the command on a free port, unless the flags name one, and stops it after the test.
func serve(t *testing.T, dir string, flags ...string) *process {
	t.Helper()
	cmd := exec.Command(must(os.Executable()), append([]string{"serve", dir, "--listen", "127.0.0.1:0"}, flags...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), beCommand+"=1"), t.Output()
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(t, cmd.Start())
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			check(t, errors.Join(stdin.Close(), cmd.Wait()))
		}
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	return &process{endpoint{address: strings.TrimSpace(address)}, cmd}
}

func (p *process) kill(t *testing.T) {
	t.Helper()
	check(t, p.cmd.Process.Kill())
	_ = p.cmd.Wait() // says that it was killed
}

// storeWith returns the directory of a closed store with these topics.
func storeWith(t *testing.T, cfg log.Config, topics ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "data")
	store := must(log.Open(dir, log.Options{}))
	for _, name := range topics {
		must(store.CreateTopic(name, cfg))
	}
	check(t, store.Close())
	return dir
}

// inspect opens a store beside its server.
func inspect(t *testing.T, dir string) *log.Store {
	store := must(log.Open(dir, log.Options{ReadOnly: true}))
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

// stored returns the committed records of a topic, by partition and offset.
func stored(t *testing.T, store *log.Store, topic string) (all []record) {
	t.Helper()
	for _, p := range must(store.Topic(topic)).Partitions() {
		for r, err := range p.Records(log.Oldest) {
			check(t, err)
			all = append(all, record{p.ID(), r.Offset, string(r.Key), string(r.Value)})
		}
	}
	return all
}

// numbered returns the nth record of a test, which compresses well.
func numbered(n int) (key, value string) {
	return fmt.Sprint("key-", n%32), fmt.Sprintf("%0200d", n)
}

func firstRecords(count int) func(func(key, value string) bool) {
	return func(yield func(key, value string) bool) {
		for n := range count {
			if !yield(numbered(n)) {
				return
			}
		}
	}
}
