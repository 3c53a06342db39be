package cli_test

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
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

func TestConfiguringARunningStoreUndoesNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\n")
	store, _ := o.serve()
	refusedAfter := func(meanwhile string) {
		t.Helper()
		agree := func() string { o.exits(0, meanwhile); return "y" }
		if code := o.answering("topics configure DIR t --partitions 3", agree); code != 1 {
			t.Errorf("after %s: exit %d, want 1", meanwhile, code)
		}
	}

	refusedAfter("topics configure DIR t --partitions 2 --compression gzip --yes")
	topic, err := store.Topic("t")
	check(t, err)
	if cfg := topic.Config(); cfg.Partitions != 2 || cfg.Compression != log.Gzip {
		t.Errorf("got %d partitions and %v, want 2 and gzip", cfg.Partitions, cfg.Compression)
	}

	refusedAfter("topics delete DIR t --yes")
	if _, err := store.Topic("t"); !errors.Is(err, log.ErrNotFound) {
		t.Errorf("the deleted topic: got %v, want ErrNotFound", err)
	}
}

func TestHostedGroupSkipsNothingAtAClosedPipe(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "aaa\nbbb\nccc\n")
	o.serve()
	o.wantNothingSkippedAtAClosedPipe(t)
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
