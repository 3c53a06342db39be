package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// binary is the command, built as a user would build it.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "furrow")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "furrow.exe") // Windows needs the suffix, and others do not mind it
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("go build: %v\n%s", err, out))
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type process struct {
	*exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	lines  *bufio.Reader // of stdout
	stderr strings.Builder
}

// start runs the command in dir, and kills it if it hangs or outlives the test.
func start(t *testing.T, dir string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	p := &process{Cmd: exec.CommandContext(ctx, binary, args...)}
	p.Dir, p.Stderr = dir, &p.stderr
	var err error
	p.stdin, err = p.StdinPipe()
	check(t, err)
	p.stdout, err = p.StdoutPipe()
	check(t, err)
	p.lines = bufio.NewReaderSize(p.stdout, 64<<10)
	check(t, p.Start())
	t.Cleanup(func() {
		cancel()
		_ = p.Wait() // most tests have waited already
	})
	return p
}

func (p *process) send(t *testing.T, text string) {
	t.Helper()
	_, err := io.WriteString(p.stdin, text)
	check(t, err)
}

func (p *process) wantLine(t *testing.T, want string) {
	t.Helper()
	if got, err := p.lines.ReadString('\n'); got != want+"\n" {
		t.Fatalf("got line %q, %v; want %q", got, err, want)
	}
}

func (p *process) wantExit(t *testing.T, code int, stderr string) {
	t.Helper()
	err := p.Wait()
	if p.ProcessState.ExitCode() != code || p.stderr.String() != stderr {
		t.Fatalf("got %v with %q, want exit %d with %q", err, p.stderr.String(), code, stderr)
	}
}

// storeWith returns a store whose topic "t" holds lines.
func storeWith(t *testing.T, lines string) string {
	t.Helper()
	dir := t.TempDir()
	p := start(t, dir, "produce", ".", "t")
	p.send(t, lines)
	check(t, p.stdin.Close())
	p.wantExit(t, 0, "")
	return dir
}

func goSources(t *testing.T) (root string, paths []string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	check(t, err)
	root = strings.TrimSpace(string(out))
	// Distributions make src and its neighbours symbolic links, which a walk does not enter.
	tops, err := fs.Glob(os.DirFS(root), "*")
	check(t, err)
	for _, top := range tops {
		check(t, fs.WalkDir(os.DirFS(root), top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && strings.HasSuffix(path, ".go") {
				paths = append(paths, path)
			}
			return err
		}))
	}
	if len(paths) < 1000 {
		t.Fatalf("only %d Go files under %s", len(paths), root)
	}
	return root, paths
}

func TestGoSourceTreeComesBackLineForLine(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("stores about 100 MB")
	}
	const segmentBytes = 512 << 10
	root, paths := goSources(t)
	dir := t.TempDir()
	for some := range slices.Chunk(paths, 300) { // a command line on Windows is at most 32 KiB
		start(t, root, append([]string{"produce", dir, "go", "--segment-bytes", fmt.Sprint(segmentBytes)}, some...)...).wantExit(t, 0, "")
	}

	consumer := start(t, dir, "consume", ".", "go")
	total := 0
	for _, path := range paths {
		want, err := os.ReadFile(filepath.Join(root, path))
		check(t, err)
		want = bytes.ReplaceAll(bytes.TrimPrefix(want, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
		if len(want) > 0 && !bytes.HasSuffix(want, []byte("\n")) {
			want = append(want, '\n')
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(consumer.lines, got); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%s came back changed (read error: %v)", path, err)
		}
		total += len(want)
	}
	if extra, err := consumer.lines.ReadString('\n'); extra != "" || !errors.Is(err, io.EOF) {
		t.Fatalf("after the last line: %q, %v", extra, err)
	}
	consumer.wantExit(t, 0, "")

	segments, err := filepath.Glob(filepath.Join(dir, "go-0", "*.log"))
	check(t, err)
	if len(segments) < total/segmentBytes {
		t.Errorf("%d bytes are in only %d segments", total, len(segments))
	}
}

func TestClosedPipeEndsConsumeQuietly(t *testing.T) {
	t.Parallel()
	consumer := start(t, storeWith(t, strings.Repeat("more than a pipe holds\n", 100_000)), "consume", ".", "t")
	consumer.wantLine(t, "more than a pipe holds")
	check(t, consumer.stdout.Close())
	consumer.wantExit(t, 0, "")
}

func TestClosedPipeEndsAnIdleFollower(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere it may take a write to notice")
	}
	follower := start(t, storeWith(t, "a\n"), "consume", ".", "t", "--follow")
	follower.wantLine(t, "a")
	check(t, follower.stdout.Close())
	follower.wantExit(t, 0, "")
}

func TestSignalsStopInOrder(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send these signals")
	}
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		dir := storeWith(t, "old\n")
		follower := start(t, dir, "consume", ".", "t", "--follow")
		follower.wantLine(t, "old")
		producer := start(t, dir, "produce", ".", "t")
		producer.send(t, "new\nunfinished")
		follower.wantLine(t, "new")

		check(t, producer.Process.Signal(sig))
		producer.wantExit(t, 1, "furrow: standard input, line 2: interrupted\n1 record stored before that line\n")
		check(t, follower.Process.Signal(sig))
		follower.wantExit(t, 0, "")

		server := start(t, dir, "serve", ".", "--listen", "127.0.0.1:0")
		_, err := server.lines.ReadString('\n')
		check(t, err)
		check(t, server.Process.Signal(sig))
		server.wantExit(t, 0, "")
		if _, err := os.Stat(filepath.Join(dir, "furrow.sock")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the socket is left: %v", err)
		}
	}
}
