package promises

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// hidesASideEffect reports whether node is an if or a switch whose header does more
// than declare variables. An if may also assign one call's results to plain
// variables, of which the last is err.
func hidesASideEffect(node ast.Node) bool {
	switch s := node.(type) {
	case *ast.IfStmt:
		return !onlyDeclares(s.Init) && !assignsErr(s.Init)
	case *ast.SwitchStmt:
		return !onlyDeclares(s.Init)
	case *ast.TypeSwitchStmt:
		return !onlyDeclares(s.Init)
	default:
		return false
	}
}

func onlyDeclares(init ast.Stmt) bool {
	assign, ok := init.(*ast.AssignStmt)
	return init == nil || ok && assign.Tok == token.DEFINE
}

func assignsErr(init ast.Stmt) bool {
	assign, ok := init.(*ast.AssignStmt)
	if !ok || assign.Tok != token.ASSIGN || len(assign.Rhs) != 1 {
		return false
	}
	var last string
	for _, target := range assign.Lhs {
		variable, ok := target.(*ast.Ident)
		if !ok {
			return false
		}
		last = variable.Name
	}
	return last == "err"
}

func TestWhatCountsAsAHiddenSideEffect(t *testing.T) {
	t.Parallel()
	for header, want := range map[string]bool{
		"if ok":                       false,
		"if n, ok := f(); ok":         false,
		"if n, err = f(); err != nil": false,
		"switch n := f(); n":          false,
		"if mu.Unlock(); ok":          true,
		"if n++; n > 1":               true,
		"if n += 2; n > 1":            true,
		"if n = f(); n > 1":           true,
		"if p.n, err = f(); ok":       true,
		"if n, err = 1, f(); ok":      true,
		"switch err = f(); err":       true,
		"switch f(); v.(type)":        true,
	} {
		body := must(parser.ParseExpr("func() { " + header + " {} }")).(*ast.FuncLit).Body
		if got := hidesASideEffect(body.List[0]); got != want {
			t.Errorf("%s: got %t, want %t", header, got, want)
		}
	}
}

func TestNoHeaderHidesASideEffect(t *testing.T) {
	t.Parallel()
	files, checked := token.NewFileSet(), 0
	check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		checked++
		for node := range ast.Preorder(must(parser.ParseFile(files, path, nil, parser.SkipObjectResolution))) {
			if hidesASideEffect(node) {
				t.Errorf("%v: make the header's first part a statement of its own", files.Position(node.Pos()))
			}
		}
		return nil
	}))
	if checked < 100 {
		t.Fatalf("found only %d files", checked)
	}
}
