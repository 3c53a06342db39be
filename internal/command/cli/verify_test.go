package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// damagedStore has three batches in the topic t, of which the second is garbled.
func damagedStore(t *testing.T) (dir, segmentPath string) {
	t.Helper()
	dir = t.TempDir()
	for _, line := range []string{"first", "second", "third"} {
		succeed(t, line, "produce", dir, "t")
	}
	path := filepath.Join(dir, "t-0", "00000000000000000000.log")
	segment, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(segment, []byte("second"), []byte("sec0nd"), 1), 0o600))
	return dir, path
}

func TestFromDamageToRepair(t *testing.T) {
	dir, path := damagedStore(t)

	for _, c := range []struct {
		line, stdout, stderr string
		code                 int
	}{
		{"consume DIR t", "first\n", "furrow verify", 1},
		{"consume DIR t --skip-damage", "first\nthird\n", "skipped t-0: damaged data at byte 73", 1},
		{"consume DIR t --skip-damage --last 2", "first\nthird\n", "in 1 place\n", 1},
		{"consume DIR t --partition 4", "", "its only partition is number 0", 1},
		{"repair DIR --dry-run", "damage in 1 place", "changed nothing", 1},
		{"verify DIR", "byte 73 of " + path + ", offset 1", "furrow repair", 1},
		{"verify DIR --json", `"position":73,"length":74,"first":1,"next":2`, "is damaged", 1},
		{"repair DIR", "set aside: ", "repaired", 0},
		{"verify DIR", "2 records intact (0.1 KiB): no damage", "", 0},
		{"repair DIR --json", `"damage":[]`, "", 0},
		{"consume DIR t", "first\nthird\n", "", 0},
	} {
		args := strings.Fields(c.line)
		args[1] = dir
		r := run(t, "", args...)
		r.wantExit(t, c.code, c.stderr)
		if !strings.Contains(r.stdout, c.stdout) {
			t.Errorf("furrow %s: output lacks %q:\n%s", c.line, c.stdout, r.stdout)
		}
	}
}

func TestVerifyRefusesWhatIsNoStore(t *testing.T) {
	dir := t.TempDir()
	succeed(t, "line", "produce", dir, "t")
	for _, wrong := range []string{t.TempDir(), filepath.Dir(writeFile(t, "notes", "text")), filepath.Join(dir, "t-0")} {
		r := run(t, "", "verify", wrong)
		r.wantExit(t, 1, "no store at")
		if r.stdout != "" {
			t.Errorf("verify %s: %s", wrong, r.stdout)
		}
	}
	run(t, "", "topics", "delete", dir, "t", "--yes").wantExit(t, 0)
	wantIn(t, succeed(t, "", "verify", dir), "no damage")
}
