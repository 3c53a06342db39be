package promises

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// declarations holds, for the name of each of the module's packages, what it declares
// outside its tests. A method or field is there both with its type's name and without.
func declarations() map[string]map[string]bool {
	all := map[string]map[string]bool{}
	for path := range packages() {
		dir, ok := own(path)
		if !ok {
			continue
		}
		for _, name := range must(filepath.Glob(filepath.Join(root, dir, "*.go"))) {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			file := must(parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution))
			if all[file.Name.Name] == nil {
				all[file.Name.Name] = map[string]bool{}
			}
			addDeclarations(all[file.Name.Name], file)
		}
	}
	return all
}

func addDeclarations(names map[string]bool, file *ast.File) {
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			names[node.Name.Name] = true
			if node.Recv != nil {
				names[receiverName(node)+"."+node.Name.Name] = true
			}
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names[name.Name] = true
			}
		case *ast.TypeSpec:
			names[node.Name.Name] = true
			if s, ok := node.Type.(*ast.StructType); ok {
				for _, field := range s.Fields.List {
					for _, name := range field.Names {
						names[name.Name], names[node.Name.Name+"."+name.Name] = true, true
					}
				}
			}
		}
	}
}

func receiverName(method *ast.FuncDecl) string {
	for node := range ast.Preorder(method.Recv.List[0].Type) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}

// A name without a package must be in the one that its table cell last named, or else in any.
func TestTheArchitectureNamesWhatExists(t *testing.T) {
	t.Parallel()
	declared, checked := declarations(), 0
	anywhere := func(name string) bool {
		for _, names := range declared {
			if names[name] {
				return true
			}
		}
		return declared[name] != nil
	}
	identifier := regexp.MustCompile("`([A-Za-z]\\w*(?:\\.\\w+)*)`")
	text := regexp.MustCompile(`(?s)## Packages.*?\n## `).ReplaceAllString(page("docs/architecture.md"), "")
	for line := range strings.Lines(text) {
		for cell := range strings.SplitSeq(line, "|") {
			pkg := ""
			for _, match := range identifier.FindAllStringSubmatch(cell, -1) {
				name := match[1]
				first, rest, _ := strings.Cut(name, ".")
				var found bool
				switch {
				case first == "furrow" || name == "internal": // files and directories
					continue
				case declared[first] != nil && rest != "":
					pkg, found = first, declared[first][rest]
				case pkg != "" && strings.HasPrefix(line, "|"):
					found = declared[pkg][name]
				default:
					found = anywhere(name)
				}
				checked++
				if !found {
					t.Errorf("there is no %s, in %q", name, strings.TrimSpace(cell))
				}
			}
		}
	}
	if checked < 100 {
		t.Fatalf("found only %d names", checked)
	}
}
