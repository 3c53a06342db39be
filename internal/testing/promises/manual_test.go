package promises

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

func pages() []string {
	names := []string{"README.md", "CONTRIBUTING.md"}
	for _, path := range must(filepath.Glob(filepath.Join(root, "docs", "*.md"))) {
		names = append(names, "docs/"+filepath.Base(path))
	}
	return names
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	code := regexp.MustCompile("(?s)```go.*?```") // where f[T](x) is no link
	for _, name := range pages() {
		for _, link := range regexp.MustCompile(`\]\(([^):]*)\)`).FindAllStringSubmatch(code.ReplaceAllString(page(name), ""), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := name
			if file != "" {
				target = filepath.Join(filepath.Dir(name), file)
			}
			_, err := os.Stat(filepath.Join(root, target))
			found := err == nil && anchor == ""
			if err == nil && !found {
				for _, h := range heading.FindAllStringSubmatch(page(target), -1) {
					found = found || strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
				}
			}
			if !found {
				t.Errorf("%s links to %s", name, link[1])
			}
		}
	}
}

func TestEverySettingIsInTheManual(t *testing.T) {
	t.Parallel()
	for _, settings := range []reflect.Type{reflect.TypeFor[log.Config](), reflect.TypeFor[log.Options](), reflect.TypeFor[log.ReadOptions]()} {
		_, section, _ := strings.Cut(page("docs/configuration.md"), "`"+settings.String()+"`\n")
		section, _, _ = strings.Cut(section, "\n#")
		for field := range settings.Fields() {
			if !strings.Contains(section, "`"+field.Name+"`") {
				t.Errorf("%v.%s is missing", settings, field.Name)
			}
		}
	}
}

// Each piece of code is type-checked as a function's body, beside the names in
// testdata/surroundings.txt.
func TestTheManualsCodeCompiles(t *testing.T) {
	t.Parallel()
	files, pieces := token.NewFileSet(), 0
	imports, surroundings := compiled(files), page("internal/testing/promises/testdata/surroundings.txt")
	for _, name := range pages() {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page(name), -1) {
			code := block[1]
			pieces++
			switch {
			case strings.HasPrefix(code, "package "): // a whole program
			case strings.HasPrefix(code, "import"):
				code = "package p\n" + code
			case strings.HasPrefix(code, "func "):
				code = surroundings + code
			case strings.HasPrefix(code, "func("):
				code = surroundings + "var _ = " + code
			default:
				code = fmt.Sprintf("%sfunc _() error {\n%sreturn nil\n}", surroundings, code)
			}
			file, err := parser.ParseFile(files, name, code, 0)
			check(t, err)
			config := types.Config{Importer: imports, Error: func(err error) {
				if !strings.Contains(err.Error(), "not used") {
					t.Errorf("%v, in:\n%s", err, block[1])
				}
			}}
			_, _ = config.Check("p", files, []*ast.File{file}, nil) // Error has had them all
		}
	}
	if pieces < 10 {
		t.Fatalf("found only %d pieces of code", pieces)
	}
}
