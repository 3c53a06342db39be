package crashtest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// moduleRoot is the way from this package to go.mod.
const moduleRoot = "../../.."

// site is a call that asks for a sync.
type site struct {
	file string // relative to the module
	line int

	pkg, caller, callee string
	from, to            int  // the call's bytes in the file
	statement           bool // its result, if any, is not used
}

func (s site) String() string { return fmt.Sprintf("%s:%d", s.file, s.line) }

var syncName = regexp.MustCompile(`^[sS]ync([A-Z]|$)`)

// syncSites finds every sync in the engine's source by its name, so that a new one
// is put to the test without anybody having to remember it. A flush counts in a
// package where it syncs.
func syncSites(t *testing.T) (sites []site) {
	syncingFlushes := map[string]bool{}
	files := token.NewFileSet()
	for _, path := range engineFiles(t) {
		file, err := parser.ParseFile(files, filepath.Join(moduleRoot, path), nil, 0)
		check(t, err)
		var function string
		var lone ast.Expr
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				function = node.Name.Name
			case *ast.ExprStmt:
				lone = node.X
			case *ast.CallExpr:
				name := calledName(node)
				syncs := syncName.MatchString(name) && name != "SyncMode" && name != "SyncTime"
				if syncs && function == "flush" {
					syncingFlushes[file.Name.Name] = true
				}
				if syncs || name == "flush" {
					from, to := files.Position(node.Pos()).Offset, files.Position(node.End()).Offset
					sites = append(sites, site{path, files.Position(node.Lparen).Line, file.Name.Name, function, name, from, to, lone == node})
				}
			}
		}
	}
	sites = slices.DeleteFunc(sites, func(s site) bool { return s.callee == "flush" && !syncingFlushes[s.pkg] })
	if len(sites) < 40 {
		t.Fatalf("found only %d syncs", len(sites))
	}
	return sites
}

func engineFiles(t *testing.T) (paths []string) {
	notEngine := []string{"command", "testing", "consumer", "kafka", "server", "backup"}
	for _, top := range []string{"log", "internal"} {
		check(t, filepath.WalkDir(filepath.Join(moduleRoot, top), func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() && slices.Contains(notEngine, d.Name()) {
				return filepath.SkipDir
			}
			if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasPrefix(d.Name(), "host") {
				paths = append(paths, filepath.ToSlash(path[len(moduleRoot)+1:]))
			}
			return err
		}))
	}
	return paths
}

func calledName(call *ast.CallExpr) string {
	switch f := call.Fun.(type) {
	case *ast.SelectorExpr:
		return f.Sel.Name
	case *ast.Ident:
		return f.Name
	default:
		return ""
	}
}

// stack returns the lines that the caller is being called from.
func stack() (lines []runtime.Frame) {
	var callers [48]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		lines = append(lines, frame)
	}
	return lines
}

func (s site) is(frame runtime.Frame) bool {
	return frame.Line == s.line && strings.HasSuffix(frame.File, s.file)
}

func (s site) isOnStack() bool { return slices.ContainsFunc(stack(), s.is) }
