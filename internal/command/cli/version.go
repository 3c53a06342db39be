package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version returns the module's as the go command has recorded it, which for a build
// from a checkout names the commit.
func version() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", cmp.Or(recorded, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
