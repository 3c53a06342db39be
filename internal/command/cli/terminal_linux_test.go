package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
)

// newTerminal returns its two ends.
func (o operator) newTerminal() (person, terminal *os.File) {
	o.Helper()
	person, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		o.Skipf("no terminal to be had: %v", err)
	}
	o.Cleanup(func() { _ = person.Close() })
	check(o.T, unix.IoctlSetPointerInt(int(person.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetUint32(int(person.Fd()), unix.TIOCGPTN)
	check(o.T, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	check(o.T, err)
	return person, terminal
}

// answering runs a line on a new terminal, and types what answer returns once the
// question stands. It returns the exit code.
func (o operator) answering(line string, answer func() string) int {
	o.Helper()
	person, terminal := o.newTerminal()
	done := make(chan int, 1)
	go func() {
		defer terminal.Close()
		done <- app.Run(o.Context(), o.args(line), cli.Streams{In: terminal, Out: io.Discard, Err: terminal})
	}()
	if shown, err := bufio.NewReader(person).ReadString('['); !strings.HasSuffix(shown, "Go ahead? [") {
		o.Fatalf("no question in %q: %v", shown, err)
	}
	_, err := io.WriteString(person, answer()+"\n")
	check(o.T, err)
	return <-done
}

func TestOnlyYesGoesAheadAndOnlyWithWhatWasShown(t *testing.T) {
	o := newOperator(t, "a\n")
	for _, c := range []struct {
		answer func() string
		code   int
		left   string
	}{
		{func() string { return "" }, 1, "a\n"},
		{func() string { return "no" }, 1, "a\n"},
		{func() string { succeed(t, "b\n", "produce", o.dir, "t"); return "y" }, 1, "a\nb\n"},
		{func() string { return "Y" }, 0, ""},
	} {
		if code := o.answering("truncate DIR t --before newest", c.answer); code != c.code {
			t.Errorf("exit %d, want %d", code, c.code)
		}
		wantConsumed(t, c.left, o.dir)
	}
}

func TestGroupSkipsNothingAtAClosedPipe(t *testing.T) {
	o := newOperator(t, "aaa\nbbb\nccc\n")
	o.wantNothingSkippedAtAClosedPipe(t)
}

func (o operator) wantNothingSkippedAtAClosedPipe(t *testing.T) {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	defer w.Close()
	done := make(chan int, 1)
	go func() {
		done <- app.Run(t.Context(), o.args("consume DIR t --group g"), cli.Streams{Out: w, Err: io.Discard})
	}()
	check(t, r.SetReadDeadline(time.Now().Add(patience)))
	_, err = io.ReadFull(r, make([]byte, len("aaa\nbbb\n")))
	check(t, err)
	check(t, r.Close())
	if code := <-done; code != 0 {
		t.Errorf("exit %d, want 0", code)
	}
	wantConsumed(t, "aaa\nbbb\nccc\n", o.dir, "--group", "g")
}

func TestGroupCommitsWhatAPipeHasDelivered(t *testing.T) {
	o := newOperator(t, "aaa\nbbb\nccc\n")
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	go func() {
		defer w.Close()
		app.Run(t.Context(), o.args("consume DIR t --group g --count 2"), cli.Streams{Out: w, Err: w})
	}()
	check(t, r.SetReadDeadline(time.Now().Add(patience)))
	if got, err := io.ReadAll(r); string(got) != "aaa\nbbb\n" || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
	wantConsumed(t, "ccc\n", o.dir, "--group", "g")
}
