package admin_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/internal/command/link"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
)

// served is a store with a Serve running.
type served struct {
	*testing.T
	*log.Store
	dir    string
	cancel context.CancelFunc
	done   chan error
}

func openAndServe(t *testing.T, dir string) *served {
	t.Helper()
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	s := &served{T: t, Store: store, dir: dir}
	s.serve()
	return s
}

// serve returns once a command has got through.
func (s *served) serve() {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan error, 1)
	s.cancel, s.done = cancel, done
	go func() { done <- admin.Serve(ctx, s.Store, admin.Options{}) }()
	for began := time.Now(); s.produce() != ""; time.Sleep(time.Millisecond) {
		if len(done) > 0 {
			s.Fatalf("Serve: %v", <-done)
		} else if time.Since(began) > 30*time.Second {
			s.Fatal(s.produce())
		}
	}
}

// produce returns what the command has to complain of.
func (s *served) produce() string {
	var stderr strings.Builder
	cli.Run(s.Context(), []string{"produce", s.dir, "t"}, cli.Streams{In: strings.NewReader("a\n"), Err: &stderr}, cli.Parts{})
	return stderr.String()
}

func (s *served) wantEnd(want error) {
	s.Helper()
	if err := <-s.done; !errors.Is(err, want) {
		s.Errorf("Serve returned %v, want %v", err, want)
	}
	if left, _ := filepath.Glob(filepath.Join(s.dir, "furrow.sock*")); len(left) > 0 {
		s.Errorf("left behind: %q", left)
	}
}

func TestServeRunsOnceAtATime(t *testing.T) {
	t.Parallel()
	s := openAndServe(t, t.TempDir())
	if err := admin.Serve(t.Context(), s.Store, admin.Options{}); !errors.Is(err, log.ErrConflict) {
		t.Errorf("a second Serve: %v", err)
	}
	readOnly, err := log.Open(s.dir, log.Options{ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer readOnly.Close()
	if err := admin.Serve(t.Context(), readOnly, admin.Options{}); !errors.Is(err, log.ErrReadOnly) {
		t.Errorf("a read-only store: %v", err)
	}
	if complaint := s.produce(); complaint != "" {
		t.Errorf("the first has been disturbed: %s", complaint)
	}

	s.cancel()
	s.wantEnd(nil)
	if complaint := s.produce(); !strings.Contains(complaint, "admin.Serve") {
		t.Errorf("without Serve: %q", complaint)
	}
	s.serve()
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s.wantEnd(log.ErrClosed)
	if err := admin.Serve(t.Context(), s.Store, admin.Options{}); !errors.Is(err, log.ErrClosed) {
		t.Errorf("a closed store: %v", err)
	}
}

func TestSocketIsPrivateUnderALongPath(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes, and a long path needs the right to make symbolic links")
	}
	s := openAndServe(t, filepath.Join(t.TempDir(), strings.Repeat("x", 200), strings.Repeat("é y", 50)))
	info, err := os.Lstat(filepath.Join(s.dir, "furrow.sock"))
	if err != nil || info.Mode() != fs.ModeSocket|0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	s.cancel()
	s.wantEnd(nil)
}

func TestServeClearsUpAfterACrashInItsStart(t *testing.T) {
	t.Parallel()
	s := openAndServe(t, t.TempDir())
	if err := errors.Join(s.Close(), os.MkdirAll(filepath.Join(s.dir, "furrow.sock.new", "furrow.sock"), 0o777)); err != nil {
		t.Fatal(err)
	}
	s = openAndServe(t, s.dir)
	s.cancel()
	s.wantEnd(nil)
}

func TestLineOfANewerCommandIsRefused(t *testing.T) {
	t.Parallel()
	s := openAndServe(t, t.TempDir())
	for want, request := range map[string]link.Request{
		"unknown flag: --new":             {Command: []string{"topics", "delete"}, Args: []string{s.dir, "t", "--yes", "--new"}},
		`unknown command "topics rename"`: {Command: []string{"topics", "rename"}},
		`unknown command "repair"`:        {Command: []string{"repair"}, Args: []string{s.dir}},
	} {
		conn, err := link.Dial(s.dir)
		if err != nil {
			t.Fatal(err)
		}
		result, err := link.Call(t.Context(), conn, request, link.Local{})
		if !strings.Contains(result.Error, want) || !strings.Contains(result.Error, "was built with Furrow") {
			t.Errorf("got %+v, %v; want %s", result, err, want)
		}
	}
}

func TestProgramLinksNoKafkaClient(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs the go command")
	}
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(deps), "command/cli") || strings.Contains(string(deps), "franz-go") {
		t.Errorf("%v:\n%s", err, deps)
	}
}
