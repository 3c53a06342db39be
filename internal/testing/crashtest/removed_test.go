package crashtest

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var removeSyncs = flag.Bool("remove", false, "also take each of the engine's own sync calls out of the source; takes minutes")

// A sync that the disk skips leaves the engine believing in it, which may do harm
// even where the call is needless. This test takes out the call itself, in a build
// of this package in which the environment can do so.
func TestEverySyncCallIsNeeded(t *testing.T) {
	if !*removeSyncs {
		t.Skip("needs -remove")
	}
	sites := slices.DeleteFunc(syncSites(t), func(s site) bool { return token.IsExported(s.callee) && s.callee != "SyncBelow" })
	binary := filepath.Join(t.TempDir(), "removed.test")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay(t, sites), "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	run := func(t *testing.T, without string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), binary, "-test.failfast", "-test.timeout=2m", "-test.run=RareCases|CrashesBreak", fmt.Sprint("-states=", *states))
		cmd.Env = append(os.Environ(), "FURROW_LONG=1", "FURROW_WITHOUT="+without)
		return cmd.CombinedOutput()
	}
	if out, err := run(t, "nothing"); err != nil {
		t.Fatalf("with every call in place: %v\n%s", err, out)
	}
	for _, s := range sites {
		t.Run(s.String(), func(t *testing.T) {
			out, err := run(t, s.String())
			if err == nil {
				t.Fatalf("nothing misses this call of %s", s.callee)
			}
			lines := strings.Split(string(out), "\n")
			t.Log(strings.Join(lines[:min(len(lines), 4)], "\n"))
		})
	}
}

// overlay returns the file for go's -overlay that makes each site depend on
// FURROW_WITHOUT.
func overlay(t *testing.T, sites []site) string {
	const switchFile = "package %s\nimport \"os\"\nvar callLeftOut = os.Getenv(\"FURROW_WITHOUT\")\n"
	sources := map[string]string{}
	for _, s := range slices.Backward(sites) {
		path, err := filepath.Abs(filepath.Join(moduleRoot, s.file))
		check(t, err)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			check(t, err)
			sources[path] = string(source)
		}
		guarded := "func() error { if callLeftOut == %q { return nil }; return %s }()"
		if s.statement {
			guarded = "if callLeftOut != %q { %s }"
		}
		source := sources[path]
		sources[path] = source[:s.from] + fmt.Sprintf(guarded, s, source[s.from:s.to]) + source[s.to:]
		sources[filepath.Join(filepath.Dir(path), "leftout.go")] = fmt.Sprintf(switchFile, s.pkg)
	}
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace)))
		check(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	listing, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	check(t, err)
	path := filepath.Join(dir, "overlay.json")
	check(t, os.WriteFile(path, listing, 0o600))
	return path
}
