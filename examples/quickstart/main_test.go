package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestRecordsLastFromRunToRun(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []string{"0 ada: 2 spades\n", "0 ada: 2 spades\n1 ada: 2 spades\n"} {
		run := exec.CommandContext(t.Context(), "go", "run", ".")
		run.Env = append(os.Environ(), "TMPDIR="+dir, "TMP="+dir)
		if got, err := run.CombinedOutput(); err != nil || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestTheReadmeShowsThisProgram(t *testing.T) {
	readme, readmeErr := os.ReadFile("../../README.md")
	source, sourceErr := os.ReadFile("main.go")
	if readmeErr != nil || sourceErr != nil {
		t.Fatal(readmeErr, sourceErr)
	}
	_, program, _ := strings.Cut(strings.ReplaceAll(string(readme), "\r", ""), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	if !strings.Contains(program, "func main") || !strings.Contains(strings.ReplaceAll(string(source), "\r", ""), program) {
		t.Fatalf("main.go does not hold the README's program:\n%s", program)
	}
}
