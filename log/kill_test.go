package log_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

const childVariable = "FURROW_TEST_CHILD"

// TestChildProcess is the program that the tests here start and kill. It opens a
// store, says how that went, and has writers append tagged records to topic "t"
// and print each acknowledgement. It ends with its standard input.
func TestChildProcess(t *testing.T) {
	var (
		dir     string
		opts    log.Options
		writers uint64
		tags    uint64
	)
	job := os.Getenv(childVariable)
	if job == "" {
		return
	}
	check(t, errOf(fmt.Sscanf(job, "%q %t %d %d", &dir, &opts.NoMappedWrites, &writers, &tags)))
	opts.Logger = quiet
	s, err := log.Open(dir, opts)
	if errors.Is(err, log.ErrLocked) {
		fmt.Println("locked")
		return
	}
	check(t, err)
	topic, err := s.Topic("t")
	check(t, err)
	fmt.Println("open")
	p, always := topic.Partitions()[0], topic.Config().Sync == log.SyncAlways
	for w := range writers {
		go func() {
			for tag := tags + w; ; tag += writers {
				first, err := p.Append(tagged(tag)...)
				durable := always
				if err == nil && !always && tag%251 == 0 {
					err, durable = p.Sync(), true
				}
				if err != nil {
					fmt.Println(err)
					os.Exit(1)
				}
				fmt.Println(tag, first, durable)
			}
		}()
	}
	check(t, errOf(io.Copy(io.Discard, os.Stdin)))
}

// child is a running TestChildProcess, and what it has said so far.
type child struct {
	cmd    *exec.Cmd
	out    *bufio.Reader
	stderr bytes.Buffer

	acked   ledger
	durable int64 // every append that starts below this was said to be on disk
}

// startChild returns once the child has said status. Its appends have the tags
// from tags on.
func startChild(t *testing.T, dir string, opts log.Options, writers int, tags uint64, status string) *child {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	c := &child{cmd: exec.Command(self, "-test.run=^TestChildProcess$"), acked: ledger{}}
	c.cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%q %t %d %d", childVariable, dir, opts.NoMappedWrites, writers, tags))
	c.cmd.Stderr = &c.stderr
	check(t, errOf(c.cmd.StdinPipe()))
	out, err := c.cmd.StdoutPipe()
	check(t, err)
	c.out = bufio.NewReader(out)
	check(t, c.cmd.Start())
	t.Cleanup(func() { _, _ = c.cmd.Process.Kill(), c.cmd.Wait() })
	if line, _ := c.out.ReadString('\n'); line != status+"\n" {
		c.fatal(t, line)
	}
	return c
}

func (c *child) fatal(t *testing.T, line string) {
	t.Helper()
	_ = c.cmd.Process.Kill()
	rest, _ := io.ReadAll(c.out)
	t.Fatalf("the child said %q, ended with %v, and left:\n%.2000s%s", line, c.cmd.Wait(), rest, &c.stderr)
}

// hear takes in one acknowledgement, or reports false at the end of the output.
func (c *child) hear(t *testing.T) bool {
	t.Helper()
	line, err := c.out.ReadString('\n')
	if err != nil {
		return false
	}
	var (
		tag     uint64
		first   int64
		durable bool
	)
	if _, err := fmt.Sscan(line, &tag, &first, &durable); err != nil {
		c.fatal(t, line)
	}
	c.acked[tag] = first
	if durable {
		c.durable = max(c.durable, first+1)
	}
	return true
}

// await takes in n more acknowledgements.
func (c *child) await(t *testing.T, n int) {
	t.Helper()
	for range n {
		if !c.hear(t) {
			c.fatal(t, "")
		}
	}
}

// awaitMapping returns once the child has been seen writing through a mapping.
func (c *child) awaitMapping(t *testing.T, dir string) {
	t.Helper()
	for range 200 {
		c.await(t, 50)
		mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", c.cmd.Process.Pid))
		check(t, err)
		for line := range strings.Lines(string(mappings)) {
			if strings.Contains(line, dir) && strings.Contains(line, " rw-s ") {
				return
			}
		}
	}
	t.Fatal("the child never mapped its log")
}

// kill is kill -9. It takes in what the child still managed to say.
func (c *child) kill(t *testing.T) {
	t.Helper()
	check(t, c.cmd.Process.Kill())
	for more := true; more; {
		more = c.hear(t)
	}
	if err := c.cmd.Wait(); err == nil || c.stderr.Len() > 0 {
		t.Fatalf("the child ended with %v: %s", err, &c.stderr)
	}
}

// writePath is a sync mode with one of the ways in which it writes.
type writePath struct {
	mode   log.SyncMode
	mapped bool
}

var writePaths = []writePath{
	{log.SyncAlways, false}, {log.SyncPeriodic, false}, {log.SyncPeriodic, true}, {log.SyncManual, false}, {log.SyncManual, true},
}

func (w writePath) String() string {
	if w.mapped {
		return w.mode.String() + ",mapped"
	}
	return w.mode.String()
}

// options skips the test if a store in dir cannot write in this way.
func (w writePath) options(t *testing.T, dir string) log.Options {
	if w.mapped {
		skipUnlessMappable(t, dir)
	}
	return log.Options{NoMappedWrites: !w.mapped}
}

// config has segments that roll often, and are still large enough to be mapped.
func (w writePath) config() log.Config {
	if w.mapped {
		return log.Config{Sync: w.mode, SegmentBytes: 1 << 20}
	}
	return log.Config{Sync: w.mode, SegmentBytes: 100_000}
}

func TestKillingTheWriterLosesNothingAcknowledged(t *testing.T) {
	for _, path := range writePaths {
		t.Run(path.String(), func(t *testing.T) {
			rng, dir := seeded.Rand(t), t.TempDir()
			opts := path.options(t, dir)
			s, _ := create(t, dir, path.config())
			check(t, s.Close())

			known := ledger{}
			for round, writers := range []int{1, 16, 4, 1} {
				c := startChild(t, dir, opts, writers, rng.Uint64(), "open")
				if path.mapped {
					c.awaitMapping(t, dir)
				}
				c.await(t, 150+rng.IntN(300))
				c.kill(t)
				maps.Copy(known, c.acked)

				s, p := reopen(t, dir, log.Options{ReadOnly: true})
				found := readLedger(t, p)
				check(t, s.Close())
				found.wantAll(t, known)
				if len(found) > len(known)+writers {
					t.Fatalf("%d writers left %d appends that were not acknowledged", writers, len(found)-len(known))
				}
				// In the other rounds it is the next child that recovers.
				known = found
				if round%2 == 1 {
					s, p = reopen(t, dir, log.Options{})
					readLedger(t, p).wantExactly(t, known)
					check(t, s.Close())
				}
			}
			if logs := partitionFiles(t, dir, ".log"); len(logs) < 2 {
				t.Fatalf("the log never rolled: %v", logs)
			}
		})
	}
}

func TestAStoreIsLockedUntilItsOwnerDies(t *testing.T) {
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	want := fill(t, p, seeded.Rand(t), 5)
	check(t, s.Close())

	// Neither a refused open nor a reader in the owner's process may undo the lock.
	s, _ = reopen(t, dir, log.Options{})
	before := readTree(t, dir)
	wantErr(t, errOf(log.Open(dir, log.Options{})), log.ErrLocked)
	check(t, openStore(t, dir, log.Options{ReadOnly: true}).Close())
	startChild(t, dir, log.Options{}, 0, 0, "locked")
	wantTree(t, dir, before)
	check(t, s.Close())

	owner := startChild(t, dir, log.Options{}, 0, 0, "open")
	wantTreeButOwner(t, dir, before)
	before = readTree(t, dir)
	wantErr(t, errOf(log.Open(dir, log.Options{})), log.ErrLocked)
	startChild(t, dir, log.Options{}, 0, 0, "locked")
	_, p = reopen(t, dir, log.Options{ReadOnly: true})
	wantLog(t, p, want)
	wantTree(t, dir, before)

	owner.kill(t)
	_, p = reopen(t, dir, log.Options{})
	wantLog(t, p, want)
}

func TestOneOfManyRacingOpensWins(t *testing.T) {
	t.Parallel()
	for range 10 {
		dir := t.TempDir() + "/new"
		stores, errs := make([]*log.Store, 8), make([]error, 8)
		var all sync.WaitGroup
		for i := range stores {
			all.Go(func() { stores[i], errs[i] = log.Open(dir, log.Options{}) })
		}
		all.Wait()
		winners := 0
		for i, err := range errs {
			if err == nil {
				winners++
				check(t, stores[i].Close())
			} else if !errors.Is(err, log.ErrLocked) {
				t.Error(err)
			}
		}
		if winners != 1 {
			t.Fatalf("%d opens succeeded", winners)
		}
	}
}
