package cli

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/furrow/furrow/log"
)

// addCompletionCommand makes cobra's own command like the others.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"})
	examples := map[string]string{
		"bash":       "  source <(furrow completion bash)",
		"zsh":        "  source <(furrow completion zsh)",
		"fish":       "  furrow completion fish | source",
		"powershell": "  furrow completion powershell | Out-String | Invoke-Expression",
	}
	cmd.Use, cmd.Short, cmd.Example = "completion SHELL", "Print a script that completes commands, topics and groups", examples["bash"]
	for _, shell := range family(cmd).Commands() {
		shell.Example, shell.Args = examples[shell.Name()], exactArgs()
	}
}

// registerCompletion has cmd and those below it complete their arguments, by the names
// in their usage lines, and their flags' values.
func registerCompletion(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		registerCompletion(sub)
	}
	if cmd.HasSubCommands() || cmd.ValidArgsFunction != nil {
		return
	}
	cmd.ValidArgsFunction = completeArgument
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		if value, ok := flag.Value.(interface{ choices() []string }); ok {
			complete = cobra.FixedCompletions(value.choices(), cobra.ShellCompDirectiveNoFileComp)
		} else if offer := storedValues[flag.Name]; offer != nil {
			complete = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
				return offerFromStore(cmd, args, prefix, offer)
			}
		} else if strings.HasSuffix(flag.Name, "-file") {
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // the flag exists, and has no other
	})
}

// argumentName returns that of cmd's argument i, or nothing if it takes no more.
func argumentName(cmd *cobra.Command, i int) string {
	use, _, _ := strings.Cut(cmd.Use, " --")
	names := strings.Fields(use)[1:]
	if last := len(names) - 1; last >= 0 && strings.Contains(names[last], "...") {
		i = min(i, last)
	}
	if i >= len(names) {
		return ""
	}
	return strings.Trim(names[i], "[.]")
}

func completeArgument(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	switch name := argumentName(cmd, len(args)); name {
	case "DIR", "DEST":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case "FILE", "PATH":
		return nil, cobra.ShellCompDirectiveDefault
	case "TOPIC", "GROUP":
		return offerFromStore(cmd, args, prefix, storedValues[strings.ToLower(name)])
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// offer lists values from a store. The topic is the one named so far, or nil.
type offer func(store *log.Store, topic *log.Topic) []string

var storedValues = map[string]offer{
	"topic": func(store *log.Store, _ *log.Topic) []string { return namesOf(store.Topics()) },
	"group": func(store *log.Store, _ *log.Topic) []string {
		groups, _ := store.Groups() // completion has nowhere to report
		return namesOf(groups)
	},
	"partition": func(_ *log.Store, topic *log.Topic) (ids []string) {
		for _, p := range partitionsOf(topic) {
			ids = append(ids, strconv.Itoa(p.ID()))
		}
		return ids
	},
	"producer": func(_ *log.Store, topic *log.Topic) (ids []string) {
		for _, p := range partitionsOf(topic) {
			for _, open := range p.OpenTransactions() {
				ids = append(ids, strconv.FormatInt(open.Producer, 10))
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(ids)))
	},
}

func partitionsOf(topic *log.Topic) []*log.Partition {
	if topic == nil {
		return nil
	}
	return topic.Partitions()
}

// offerFromStore offers nothing where the store cannot be read.
func offerFromStore(cmd *cobra.Command, args []string, prefix string, list offer) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	values, _ := inspect(expandHome(args[0]), io.Discard, func(store *log.Store) ([]string, error) {
		var topic *log.Topic
		for i, arg := range args {
			if argumentName(cmd, i) == "TOPIC" {
				topic, _ = store.Topic(arg)
			}
		}
		return list(store, topic), nil
	})
	return slices.DeleteFunc(values, func(value string) bool {
		return !strings.HasPrefix(value, prefix) || strings.ContainsFunc(value, unicode.IsControl)
	}), cobra.ShellCompDirectiveNoFileComp
}

// expandHome does what not every shell has done to a line that is still being typed.
func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}
