package log_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

const standbyVariable = "FURROW_TEST_STANDBY"

// TestStandbyProcess is a process that waits for a store, and keeps it until its
// input ends.
func TestStandbyProcess(t *testing.T) {
	dir := os.Getenv(standbyVariable)
	if dir == "" {
		return
	}
	fmt.Println("waiting")
	s, err := log.OpenWhenFree(t.Context(), dir, log.Options{Logger: quiet})
	check(t, err)
	appendAll(t, s.Topics()[0].Partitions()[0], value(fmt.Sprint(s.Epoch())))
	fmt.Println("owner")
	check(t, errors.Join(errOf(io.Copy(io.Discard, os.Stdin)), s.Close()))
}

func TestStandbysTakeOverOneAtATime(t *testing.T) {
	const standbys = 4
	dir := t.TempDir()
	s, p := create(t, dir, log.Config{})
	appendAll(t, p, value(fmt.Sprint(s.Epoch())))
	type standby struct {
		*exec.Cmd
		input io.Closer
	}
	owners := make(chan standby, standbys)
	for range standbys {
		cmd := exec.Command(must(os.Executable()), "-test.run=^TestStandbyProcess$")
		cmd.Env = append(os.Environ(), standbyVariable+"="+dir)
		input, output := must(cmd.StdinPipe()), bufio.NewScanner(must(cmd.StdoutPipe()))
		check(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		output.Scan()
		go func() {
			output.Scan() // if it has failed, the lock names another
			owners <- standby{cmd, input}
		}()
	}
	check(t, s.Close())

	want := []string{"0"}
	for epoch := 1; epoch <= standbys; epoch++ {
		owner := <-owners
		_, err := log.Open(dir, log.Options{})
		wantErr(t, err, log.ErrLocked)
		if !strings.Contains(err.Error(), fmt.Sprintf("process %d ", owner.Process.Pid)) && runtime.GOOS != "windows" {
			t.Fatalf("%q does not name process %d", err, owner.Process.Pid)
		}
		want = append(want, fmt.Sprint(epoch))
		beside, p := reopen(t, dir, log.Options{ReadOnly: true})
		wantValues(t, p, want...)
		if beside.Epoch() != epoch || batch.Batch(sent(t, p, int64(epoch)+1)).LeaderEpoch() != int32(epoch) {
			t.Fatalf("the store or its last batch does not have epoch %d", epoch)
		}
		if epoch%2 == 0 {
			check(t, owner.input.Close())
		} else {
			check(t, owner.Process.Kill())
		}
	}
}

func TestAStandbyGivesUpWithItsContext(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		create(t, dir, log.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := log.OpenWhenFree(ctx, dir, log.Options{})
		wantErr(t, err, log.ErrLocked)
		wantErr(t, err, context.DeadlineExceeded)
	})
}

func TestTheEpochRisesAboveKafkasAndALostCatalogs(t *testing.T) {
	t.Parallel()
	dir := tree{logFile(0): plainBatches(0, 1), "t-0/leader-epoch-checkpoint": []byte("0\n2\n0 0\n41 1\n")}.write(t)
	for want := 42; want < 44; want++ {
		s, p := reopen(t, dir, log.Options{})
		appendAll(t, p, value("x"))
		if s.Epoch() != want {
			t.Fatalf("the epoch is %d, want %d", s.Epoch(), want)
		}
		check(t, s.Close())
		dir = readTree(t, dir).with("furrow.json", nil).write(t)
	}
}
