package link

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// serve returns the directory of a socket that handle answers on, until stop.
func serve(t *testing.T, logger *slog.Logger, handle Handler) (dir string, stop func()) {
	t.Helper()
	dir = t.TempDir()
	l, err := Listen(dir)
	if err != nil {
		t.Skipf("no Unix socket to be had: %v", err)
	}
	var serving sync.WaitGroup
	serving.Go(func() { Serve(l, logger, handle) })
	stop = func() {
		_ = l.Close()
		serving.Wait()
	}
	t.Cleanup(stop)
	return dir, stop
}

func call(t *testing.T, dir string, local Local, args ...string) Result {
	t.Helper()
	conn, err := Dial(dir)
	if err != nil {
		t.Fatal(err)
	}
	result, err := Call(t.Context(), conn, Request{Args: args}, local)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestPanicFailsOnlyItsCommand(t *testing.T) {
	t.Parallel()
	var logged strings.Builder
	dir, stop := serve(t, slog.New(slog.NewTextHandler(&logged, nil)), func(_ context.Context, s *Session) Result {
		return Result{Error: s.Args[0]}
	})
	if got := call(t, dir, Local{}); !strings.Contains(got.Error, "panic: runtime error: index out of range") {
		t.Errorf("got %+v", got)
	}
	if got := call(t, dir, Local{}, "next"); got.Error != "next" {
		t.Errorf("after the panic, got %+v", got)
	}
	stop()
	if !strings.Contains(logged.String(), "link_test.go") {
		t.Errorf("the log has no stack: %s", &logged)
	}
}

func TestProgramReadsOnlyTheFilesNamed(t *testing.T) {
	t.Parallel()
	dir, _ := serve(t, slog.Default(), func(_ context.Context, s *Session) Result {
		_, statErr := s.Stat(s.Args[0])
		_, openErr := s.Open(s.Args[0])
		return Result{Error: fmt.Sprint(statErr, ", ", openErr)}
	})
	path := filepath.Join(dir, "file")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := call(t, dir, Local{Paths: []string{path}}, path); got.Error != "<nil>, <nil>" {
		t.Errorf("a named file: %+v", got)
	}
	if got := call(t, dir, Local{}, path); got.Error != fmt.Sprint(fs.ErrPermission, ", ", fs.ErrPermission) {
		t.Errorf("another: %+v", got)
	}
}

func TestWrongGreetingIsExplained(t *testing.T) {
	t.Parallel()
	for said, want := range map[string]string{
		"furrow 2 \"v9.0.0\"\n": "built with Furrow v9.0.0 (protocol 2), and this command is",
		"220 hello\n":           "is not Furrow",
		"":                      "does not answer, and nothing was changed",
		"furrow 1 \"v1.0.0\"\n": ErrProgramGone.Error(),
	} {
		ours, theirs := net.Pipe()
		go func() {
			_, _ = theirs.Write([]byte(said))
			_ = theirs.Close()
		}()
		if _, err := Call(t.Context(), ours, Request{}, Local{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("after %q, got %v", said, err)
		}
	}
}

func TestInterruptEndsTheWaitForAStoppedProgram(t *testing.T) {
	t.Parallel()
	ours, _ := net.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if _, err := Call(ctx, ours, Request{}, Local{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestStoppedCommandDoesNotKeepTheProgram(t *testing.T) {
	t.Parallel()
	dir, stop := serve(t, slog.Default(), nil)
	conn, err := Dial(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	stop() // hangs if it waits for an answer
	if _, err := Dial(dir); err == nil {
		t.Error("the socket still answers")
	}
}
