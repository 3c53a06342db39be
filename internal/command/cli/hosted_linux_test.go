package cli_test

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
)

func TestRunningStoreLosesOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\nb\n")
	o.serve()
	writeAndAgree := func() string { succeed(t, "c\n", "produce", o.dir, "t"); return "y" }
	for _, c := range []struct {
		line   string
		answer func() string
		code   int
		left   string
	}{
		{"truncate DIR t --before newest", func() string { return "no" }, 1, "a\nb\n"},
		{"truncate DIR t --before newest", writeAndAgree, 0, "c\n"},
		{"truncate DIR t --after 1", writeAndAgree, 1, "c\nc\n"},
		{"topics delete DIR t", writeAndAgree, 1, "c\nc\nc\n"},
		{"truncate DIR t --after 2", func() string { return "y" }, 0, "c\n"},
	} {
		if code := o.answering(c.line, c.answer); code != c.code {
			t.Errorf("%s: exit %d, want %d", c.line, code, c.code)
		}
		wantConsumed(t, c.left, o.dir)
	}
}

func TestHostedGroupSkipsNothingAtAClosedPipe(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "aaa\nbbb\nccc\n")
	o.serve()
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

func TestHostedProgressShowsOnTheCommandsTerminal(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\n")
	o.serve()
	person, terminal := o.newTerminal()
	in, typed := io.Pipe()
	go func() {
		defer terminal.Close()
		app.Run(t.Context(), o.args("produce DIR t"), cli.Streams{In: in, Err: terminal})
	}()
	screen := bufio.NewReader(person)
	if shown, err := screen.ReadString(','); shown != "\r0 records stored," {
		t.Fatalf("got %q, %v", shown, err)
	}
	_, err := io.WriteString(typed, "b\n")
	check(t, err)
	check(t, typed.Close())
	if shown, err := screen.ReadString('\n'); !strings.HasSuffix(shown, "\r1 record stored in t\r\n") {
		t.Fatalf("got %q, %v", shown, err)
	}
}
