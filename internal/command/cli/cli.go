// Package cli is the furrow command: its subcommands, flags and exit codes.
// Each subcommand has a file of its name and a line in addCommands.
//
// A subcommand that finds its store locked is handed over to the program that has it open,
// where the same code carries it out. So package admin links this one, and what no such
// program should link comes in as [Parts].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/log"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

var errInterrupted = errors.New("interrupted")

// Streams are the standard streams of one run. Those that are an *os.File are
// examined to tell a terminal, a pipe and a regular file apart.
type Streams struct {
	In  io.Reader
	Out io.Writer // data only
	Err io.Writer

	host *host // nil in the command's own process
}

// Parts are what this package must not import: the Kafka client, and the server.
type Parts struct {
	Forward func(context.Context, *log.Store, Forwarding) error
	Serve   func(context.Context, *log.Store, net.Listener, Serving) error
}

// Run carries out a command line, given without the program's name, and returns
// its exit code: 0 for success, 1 for failure, 2 for wrong usage. The end of
// ctx asks for an orderly stop.
func Run(ctx context.Context, args []string, streams Streams, parts Parts) int {
	root := newRootCommand(streams, parts)
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if locked, ok := errors.AsType[lockedError](err); ok {
		err = handOver(ctx, streams, cmd, args, locked)
	}
	if err == nil {
		return exitOK
	}

	message := messageOf(err)
	if flag, ok := misplacedFlag(cmd, args); ok {
		message = fmt.Sprintf("unknown flag: %s; a command's flags go after its name", flag)
	}

	// Messages quote file names and input, which must not command the terminal.
	var text []byte
	for line := range strings.SplitSeq(message, "\n") {
		text = append(recordio.AppendEscaped(text, []byte(strings.ReplaceAll(line, "\t", "  "))), '\n')
	}
	if _, failed := errors.AsType[failure](err); failed {
		notify(streams.Err, "furrow: "+string(text))
		return exitFailure
	}
	notify(streams.Err, fmt.Sprintf("furrow: %sUsage: %s\nSee '%s --help'.\n", text, cmd.UseLine(), cmd.CommandPath()))
	return exitUsage
}

func messageOf(err error) string {
	message := strings.TrimSpace(err.Error())
	if errors.Is(err, context.Canceled) {
		message = strings.ReplaceAll(message, context.Canceled.Error(), errInterrupted.Error())
	}
	return message
}

func newRootCommand(streams Streams, parts Parts) *cobra.Command {
	root := &cobra.Command{
		Use:   "furrow COMMAND",
		Short: "Write, read and look after a commit log in Kafka's format",
		Long: `Furrow works on a log directory written by the Furrow library or by Kafka.
It needs no server. Reports change nothing, and can run beside a writer. Commands
that change a store ask before they destroy anything. They need it closed, or
open in a program that calls admin.Serve.

Data goes to standard output and all else to standard error. The exit code is
0 for success, 1 for failure or damage, and 2 for wrong usage.`,
		Example: `  echo hello | furrow produce ./data greetings
  furrow consume ./data greetings
  furrow stat ./data`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)
	showVersion := root.Flags().Bool("version", false, "print the version")
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "\n  {{.CommandPath}} [command]{{end}}", "{{end}}", 1)) // the line above says so
	addCommands(root, streams, parts)
	addCompletionCommand(root)
	addHelpCommand(root)
	registerCompletion(root)
	// Cobra's own --version would take -v, and overlook a stray argument.
	family(root).RunE = func(cmd *cobra.Command, args []string) error {
		if !*showVersion || len(args) > 0 {
			return refuseCommand(cmd, args)
		}
		if _, err := fmt.Fprintln(streams.Out, "furrow", version()); err != nil {
			return failure{err}
		}
		return nil
	}
	return root
}

func addCommands(root *cobra.Command, streams Streams, parts Parts) {
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Records:", []*cobra.Command{newProduceCommand(streams), newConsumeCommand(streams), newGetCommand(streams), newServeCommand(streams, parts)}},
		{"Reports:", []*cobra.Command{newStatCommand(streams), newDumpCommand(streams), newVerifyCommand(streams), newUICommand(streams), newBenchCommand(streams)}},
		{"Upkeep:", []*cobra.Command{
			newTopicsCommand(streams), newGroupsCommand(streams), newCompactCommand(streams), newTruncateCommand(streams),
			newEraseCommand(streams), newRedriveCommand(streams), newScheduleCommand(streams), newAbortCommand(streams), newRepairCommand(streams),
		}},
		{"Copies:", []*cobra.Command{newBackupCommand(streams), newForwardCommand(streams, parts)}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, cmd := range section.commands {
			cmd.GroupID = section.title
			root.AddCommand(cmd)
		}
	}
}

// failure is an error in carrying out a well-formed command. It is the kind to
// mark because the other, wrong usage, also comes from cobra, unmarked.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// usageError is wrong usage that shows only once a command has started.
type usageError struct{ error }

// action makes a subcommand's body into a cobra RunE. Its errors are failures,
// except for a usageError.
func action(run func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if _, misused := errors.AsType[usageError](err); err == nil || misused {
			return err
		}
		return failure{err}
	}
}

// notify writes to standard error, whose own failure has nowhere to be reported.
func notify(stderr io.Writer, text string) {
	_, _ = io.WriteString(stderr, text)
}
