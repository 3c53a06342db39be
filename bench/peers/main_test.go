package main

import (
	"os"
	"testing"
)

// Each work panics unless its system reads back what it wrote.
func TestEveryWork(t *testing.T) {
	dir := t.TempDir()
	run(t.Output(), settings{dir: dir, rounds: 1, scale: 0.0002})
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
