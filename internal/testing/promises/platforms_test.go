package promises

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// The source, tests included, is checked against the declarations of what it
// imports. Building all that for each platform would take twenty times as long.
func TestTheSourceTypeChecksForEveryPlatform(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("left to the full run")
	}
	files, parsed := token.NewFileSet(), map[string]*ast.File{}
	for _, platform := range strings.Fields("linux/amd64 linux/arm64 linux/386 linux/arm darwin/arm64 darwin/amd64 windows/amd64") {
		system, arch, _ := strings.Cut(platform, "/")
		list := exec.CommandContext(t.Context(), "go", "list", "-test", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap", "./...")
		list.Dir, list.Stderr, list.Env = root, os.Stderr, append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
		checked, ours := map[string]*types.Package{"unsafe": types.Unsafe}, 0
		for d := json.NewDecoder(bytes.NewReader(must(list.Output()))); d.More(); {
			var p struct {
				ImportPath, Dir string
				GoFiles         []string
				ImportMap       map[string]string
			}
			check(t, d.Decode(&p))
			if p.ImportPath == "unsafe" || strings.HasSuffix(p.ImportPath, ".test") {
				continue
			}
			var syntax []*ast.File
			for _, name := range p.GoFiles {
				path := filepath.Join(p.Dir, name)
				if parsed[path] == nil {
					parsed[path] = must(parser.ParseFile(files, path, nil, parser.SkipObjectResolution))
				}
				syntax = append(syntax, parsed[path])
			}
			path, _, _ := strings.Cut(p.ImportPath, " ")
			config := types.Config{
				IgnoreFuncBodies: !under(path, module), Sizes: types.SizesFor("gc", arch),
				Importer: importerFunc(func(path string) (*types.Package, error) { return checked[cmp.Or(p.ImportMap[path], path)], nil }),
				Error:    func(err error) { t.Errorf("%s: %v", platform, err) },
			}
			checked[p.ImportPath], _ = config.Check(path, files, syntax, nil)
			if !config.IgnoreFuncBodies { // Error has had them all
				ours++
			}
		}
		if ours < 40 {
			t.Errorf("%s: checked only %d packages", platform, ours)
		}
	}
}
