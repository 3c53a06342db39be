package promises

import (
	"bytes"
	"encoding/json"
	"errors"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	module = "github.com/furrow/furrow"
	root   = "../../.."
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func page(name string) string {
	return strings.ReplaceAll(string(must(os.ReadFile(filepath.Join(root, name)))), "\r", "")
}

type listed struct {
	ImportPath, Export        string
	Imports, Deps             []string
	TestImports, XTestImports []string
}

// packages are the module's and all that they import, compiled.
var packages = sync.OnceValue(func() map[string]listed {
	list := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Export,Imports,Deps,TestImports,XTestImports", "./...", "expvar")
	list.Dir, list.Stderr = root, os.Stderr
	all := map[string]listed{}
	for d := json.NewDecoder(bytes.NewReader(must(list.Output()))); d.More(); {
		var p listed
		must(0, d.Decode(&p))
		all[p.ImportPath] = p
	}
	return all
})

func compiled(files *token.FileSet) types.Importer {
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages()[path].Export) })
}

func own(path string) (name string, ok bool) { return strings.CutPrefix(path, module+"/") }

func under(name string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") })
}

// lineOf returns the line of the manual's table that a package, or else the nearest
// directory above it, stands on.
func lineOf(t *testing.T, name string) (line int, entry string) {
	for i, row := range regexp.MustCompile("(?m)^\\| (`[^|]+)\\|").FindAllStringSubmatch(page("docs/architecture.md"), -1) {
		for dir := range strings.FieldsFuncSeq(row[1], func(r rune) bool { return strings.ContainsRune("`, ", r) }) {
			if under(name, dir) && len(dir) > len(entry) {
				line, entry = i, dir
			}
		}
	}
	if entry == "" {
		t.Errorf("%s is not in the table of packages", name)
	}
	return line, entry
}

func TestPackagesImportOnlyLowerOnes(t *testing.T) {
	t.Parallel()
	checked := 0
	for path, p := range packages() {
		name, ok := own(path)
		if !ok {
			continue
		}
		line, entry := lineOf(t, name)
		for _, imported := range p.Imports {
			lower, ok := own(imported)
			if !ok {
				continue
			}
			checked++
			if lowerLine, lowerEntry := lineOf(t, lower); lowerLine <= line && lowerEntry != entry {
				t.Errorf("%s imports %s, which is not below it", name, lower)
			}
			if under(lower, "internal") && under(name, "log/consumer", "log/kafka", "log/schedule", "log/telemetry", "examples") {
				t.Errorf("%s is to use the public API alone, and imports %s", name, lower)
			}
		}
	}
	if checked < 50 {
		t.Fatalf("found only %d imports", checked)
	}
}

// isExtra reports whether a package is from a module that the log does not need.
func isExtra(path string) bool {
	host, _, _ := strings.Cut(path, "/")
	return strings.Contains(host, ".") &&
		!under(path, module, "golang.org/x/sys", "github.com/klauspost/compress", "github.com/pierrec/lz4/v4", "github.com/google/btree")
}

func TestTheLogAndItsConsumerHaveFewDependencies(t *testing.T) {
	t.Parallel()
	for _, path := range packages()[module+"/log/consumer"].Deps {
		if isExtra(path) || under(path, module+"/internal/testing", "testing") {
			t.Errorf("every user would link %s", path)
		}
	}
}

// For each package that a program links, go mod tidy records what its tests import.
func TestTestsAddNothingToAUsersGoSum(t *testing.T) {
	t.Parallel()
	const consumer = module + "/log/consumer"
	checked := 0
	for _, path := range slices.Concat([]string{consumer}, packages()[consumer].Deps) {
		if !under(path, module) {
			continue
		}
		for _, imported := range slices.Concat(packages()[path].TestImports, packages()[path].XTestImports) {
			checked++
			needed := slices.Concat([]string{imported}, packages()[imported].Deps)
			if i := slices.IndexFunc(needed, isExtra); i >= 0 {
				t.Errorf("the tests of %s need %s; move them under internal/testing", path, needed[i])
			}
		}
	}
	if checked < 50 {
		t.Fatalf("found only %d imports", checked)
	}
}

func TestNoInternalTypeIsInAPublicSignature(t *testing.T) {
	t.Parallel()
	imports := compiled(token.NewFileSet())
	look := func(o types.Object, what types.Type) {
		if text := what.String(); o.Exported() && strings.Contains(text, module+"/internal/") {
			t.Errorf("%s.%s is %s", o.Pkg().Name(), o.Name(), text)
		}
	}
	for path := range packages() {
		if name, ok := own(path); !ok || under(name, "internal", "cmd", "examples", "bench", "fuzz") {
			continue
		}
		scope := must(imports.Import(path)).Scope()
		for _, name := range scope.Names() {
			o := scope.Lookup(name)
			look(o, types.Unalias(o.Type()))
			if _, isType := o.(*types.TypeName); !isType || !o.Exported() {
				continue
			}
			for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
				look(method.Obj(), method.Type())
			}
			if s, ok := o.Type().Underlying().(*types.Struct); ok {
				for field := range s.Fields() {
					look(field, field.Type())
				}
			} else {
				look(o, o.Type().Underlying())
			}
		}
	}
}
