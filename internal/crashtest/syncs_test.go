package crashtest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/furrow/furrow/internal/seeded"
)

// site is a line that asks for a sync.
type site struct {
	file string // relative to the module
	line int
}

// syncSites finds every sync in the engine's source, so that a new one is put to
// the test without anybody having to remember it.
func syncSites(t *testing.T) (sites []site) {
	notEngine := []string{"cli", "crashtest", "simfs", "consumer", "kafka", "backup"}
	files := token.NewFileSet()
	for _, top := range []string{"log", "internal"} {
		err := filepath.WalkDir(filepath.Join("..", "..", top), func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() && slices.Contains(notEngine, d.Name()) {
				return filepath.SkipDir
			}
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasPrefix(d.Name(), "host") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, 0)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.CallExpr); ok && strings.HasPrefix(calledName(call), "Sync") && calledName(call) != "SyncMode" {
					sites = append(sites, site{filepath.ToSlash(path[len("../../"):]), files.Position(call.Lparen).Line})
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return sites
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

func (s site) isOnStack() bool {
	var callers [48]uintptr
	for frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])]); ; {
		frame, more := frames.Next()
		if found := frame.Line == s.line && strings.HasSuffix(frame.File, s.file); found || !more {
			return found
		}
	}
}

// A sync that can be left out unnoticed is a hole in the simulator, or a waste.
func TestEverySyncIsNeeded(t *testing.T) {
	if brief() {
		t.Skip("left to the full run")
	}
	sites := syncSites(t)
	if len(sites) < 20 {
		t.Fatalf("found only %d syncs", len(sites))
	}
	for _, s := range sites {
		t.Run(fmt.Sprintf("%s:%d", s.file, s.line), func(t *testing.T) {
			t.Parallel()
			const mostHistories = 2000 // the hardest takes some dozens on average
			for name, holds := range rareCases {
				if !holds(t, s.isOnStack) {
					t.Log("caught in", name)
					return
				}
			}
			var skipped atomic.Int64
			seed := seeded.Seed(t)
			for n := range uint64(mostHistories) {
				plan := func() Plan {
					return Plan{Choices: rand.NewPCG(seed+n, 0), Seed: seed + n, Steps: 40, Sparse: 15, EvenFlavours: true}
				}
				careless := plan()
				careless.SkipSync = func() bool { return s.isOnStack() && skipped.Add(1) > 0 }
				missed := Run(t, careless).Err
				if missed == nil {
					continue
				}
				if err := Run(t, plan()).Err; err != nil {
					t.Fatalf("history %d fails with no sync left out: %v", seed+n, err)
				}
				t.Logf("caught in history %d: %s", n+1, strings.SplitN(missed.Error(), "\n", 2)[0])
				return
			}
			t.Fatalf("left out %d times, and never missed", skipped.Load())
		})
	}
}
