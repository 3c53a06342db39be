package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var record = flag.Bool("record", false, "add the present commands and flags to testdata/released.txt")

// surface lists all that a script can depend on.
func surface(c *cobra.Command) []string {
	lines := []string{c.CommandPath()}
	c.LocalFlags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("%s --%s, by default %q", c.CommandPath(), f.Name, f.DefValue))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s -%s is --%s", c.CommandPath(), f.Shorthand, f.Name))
		}
	})
	for _, sub := range c.Commands() {
		lines = append(lines, surface(sub)...)
	}
	return lines
}

func TestNoCommandOrFlagIsTakenAway(t *testing.T) {
	const path = "testdata/released.txt"
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	present := surface(newRootCommand(Streams{}, Parts{}))
	for _, line := range released {
		if !slices.Contains(present, line) {
			t.Errorf("scripts may depend on: %s", line)
		}
	}
	for _, line := range present {
		if !slices.Contains(released, line) && !*record {
			t.Errorf("new, so run .ci/run baseline: %s", line)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(path, []byte(strings.Join(present, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}
