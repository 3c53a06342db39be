//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/link"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
)

const programVariable = "FURROW_TEST_SERVE"

// With that variable, this executable is a program that serves the store named, until it is killed.
func init() {
	if dir := os.Getenv(programVariable); dir != "" {
		syscall.Umask(0)
		store, err := log.Open(dir, log.Options{})
		if err == nil {
			err = admin.Serve(context.Background(), store, admin.Options{})
		}
		panic(err)
	}
}

func startProgram(t *testing.T, dir string) (kill func()) {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	program := exec.CommandContext(t.Context(), self)
	program.Dir, program.Stderr, program.Env = t.TempDir(), os.Stderr, append(os.Environ(), programVariable+"="+dir, "TZ=UTC")
	check(t, program.Start())
	kill = func() {
		_ = program.Process.Kill() // it may be dead already
		_ = program.Wait()
	}
	t.Cleanup(kill)
	eventually(t, func() error {
		conn, err := link.Dial(dir)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return kill
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for began := time.Now(); try() != nil; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal(try())
		}
	}
}

// says returns an error unless the command, run in dir, prints want and nothing else.
func says(t *testing.T, dir, want string, args ...string) error {
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Dir = dir
	got, err := cmd.CombinedOutput()
	if string(got) != want {
		return fmt.Errorf("furrow %q: got %.300q, want %q", args, got, want)
	}
	return err
}

func TestPathsAndTimesAreTheCommands(t *testing.T) {
	t.Parallel()
	here := t.TempDir()
	startProgram(t, filepath.Join(here, "data"))
	const noon int64 = 1_000_000_000_000 + 36_800_000 // of 9 September 2001, in UTC
	lines := fmt.Sprintf(`{"value":"a","timestamp":%d}`+"\n"+`{"value":"b","timestamp":%d}`, noon-3_600_000, noon)
	check(t, os.WriteFile(filepath.Join(here, "lines"), []byte(lines), 0o600))
	check(t, says(t, here, "", "produce", "data", "t", "lines", "--format", "json"))

	if _, err := time.LoadLocation("Asia/Tokyo"); err != nil {
		t.Skipf("no time zones: %v", err)
	}
	truncate := exec.CommandContext(t.Context(), binary, "truncate", "data", "t", "--before", "2001-09-09T21:00", "--yes")
	truncate.Dir, truncate.Env = here, append(os.Environ(), "TZ=Asia/Tokyo")
	check(t, truncate.Run())

	start(t, filepath.Join(here, "data"), "backup", ".", "../copy").wantExit(t, 0, "")
	check(t, says(t, here, "b\n", "consume", "copy", "t"))
}

func TestSignalsToAHostedCommand(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 1<<19)
	dir := storeWith(t, "a\n"+long+"\n")
	startProgram(t, dir)

	consume := start(t, dir, "consume", ".", "t", "--group", "g")
	consume.wantLine(t, "a")
	check(t, consume.Process.Kill())
	consume.wantExit(t, -1, "")
	eventually(t, func() error { return says(t, dir, "a\n", "consume", ".", "t", "--group", "g", "--count", "1") })

	for topic, signal := range map[string]os.Signal{"killed": os.Kill, "interrupted": os.Interrupt} {
		produce := start(t, dir, "produce", ".", topic)
		produce.send(t, "b\nhalf a li")
		eventually(t, func() error { return says(t, dir, "b\n", "consume", ".", topic) })
		check(t, produce.Process.Signal(signal))
		if signal == os.Kill {
			produce.wantExit(t, -1, "")
		} else {
			produce.wantExit(t, 1, "furrow: standard input, line 2: interrupted\n1 record stored before that line\n")
		}
		check(t, says(t, dir, "b\n", "consume", ".", topic, "--group", "g"))
	}
}

func TestProgramDiesAndLeavesItsSocket(t *testing.T) {
	t.Parallel()
	dir := storeWith(t, "a\n")
	kill := startProgram(t, dir)
	produce := start(t, dir, "produce", ".", "t")
	produce.send(t, "bcd\n")
	eventually(t, func() error { return says(t, dir, "a\nbcd\n", "consume", ".", "t") })
	kill()
	produce.wantExit(t, 1, "furrow: "+link.ErrProgramGone.Error()+"\n")
	_, err := os.Lstat(filepath.Join(dir, link.SocketName))
	check(t, err)

	start(t, dir, "verify", ".").wantExit(t, 0, "")
	start(t, dir, "backup", ".", t.TempDir()).wantExit(t, 0, "")
	store, err := log.Open(dir, log.Options{})
	check(t, err)
	unserved := start(t, dir, "produce", ".", "t")
	if unserved.Wait() == nil || !strings.Contains(unserved.stderr.String(), "admin.Serve") {
		t.Errorf("beside a program without Serve: %s", &unserved.stderr)
	}
	check(t, store.Close())

	startProgram(t, dir)
	check(t, says(t, dir, "a\nbcd\n", "consume", ".", "t", "--group", "g"))
}

func TestAnotherUserCannotReachTheProgram(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("needs root, to be another user")
	}
	dir := storeWith(t, "a\n")
	startProgram(t, dir)
	check(t, errors.Join(os.Chmod(filepath.Dir(binary), 0o755), os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755)))
	cmd := exec.CommandContext(t.Context(), binary, "topics", "delete", dir, "t", "--yes")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if said, err := cmd.CombinedOutput(); !strings.Contains(string(said), "only from its own user and root") {
		t.Errorf("got %q, %v", said, err)
	}
	check(t, says(t, dir, "a\n", "consume", ".", "t"))
}
