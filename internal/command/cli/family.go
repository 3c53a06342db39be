package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// family makes cmd a mere name for the commands below it. Left to cobra, it would
// answer an unknown one with its help and exit code 0.
func family(cmd *cobra.Command, members ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(members...)
	cmd.DisableFlagsInUseLine, cmd.SuggestionsMinimumDistance = true, 2
	// The flags of a mistyped command are beside the point.
	cmd.Args, cmd.FParseErrWhitelist.UnknownFlags = cobra.ArbitraryArgs, true
	cmd.RunE = refuseCommand
	return cmd
}

// refuseCommand says that args name none of the commands below cmd.
func refuseCommand(cmd *cobra.Command, args []string) error {
	names := strings.Join(namesOf(cmd.Commands()), ", ")
	if len(args) == 0 {
		return fmt.Errorf("missing %s: one of %s", argumentName(cmd, 0), names)
	}
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		names += "\nDid you mean " + strings.Join(similar, " or ") + "?"
	}
	return fmt.Errorf("unknown command %q: want one of %s", args[0], names)
}

// misplacedFlag returns the flag that args have where the name of one of cmd's commands
// belongs. Cobra takes that name for the flag's value, and so blames the word after it.
func misplacedFlag(cmd *cobra.Command, args []string) (string, bool) {
	at := strings.Count(cmd.CommandPath(), " ")
	if !cmd.HasSubCommands() || at >= len(args) || !strings.HasPrefix(args[at], "-") {
		return "", false
	}
	name, _, _ := strings.Cut(strings.TrimLeft(args[at], "-"), "=")
	return args[at], name != "" && cmd.Flags().Lookup(name) == nil
}

// addHelpCommand makes cobra's own command like the others.
func addHelpCommand(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  furrow help topics configure"
	help.Args = func(_ *cobra.Command, args []string) error {
		cmd, rest, err := root.Find(args)
		switch {
		case err != nil || len(rest) == 0:
			return err
		case cmd.HasSubCommands():
			return refuseCommand(cmd, rest)
		}
		return exactArgs()(cmd, rest)
	}
}
