package writer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryHolderOfTheAppendLockDefersItsUnlock(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	holders := 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(string(source), "\n")
		for i, line := range lines {
			if strings.TrimSpace(line) != "w.mu.Lock()" {
				continue
			}
			holders++
			if strings.TrimSpace(lines[i+1]) != "defer w.mu.Unlock()" {
				t.Errorf("%s:%d: a panic would leave the lock held; use Writer.locked", file, i+1)
			}
		}
	}
	if holders == 0 {
		t.Error("nothing takes the lock by that name")
	}
}
