package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/furrow/furrow/internal/command/link"
)

// hostedCommands are those that a program carries out on the store that it has open.
var hostedCommands = []string{"produce", "consume", "backup", "topics", "groups", "truncate", "compact", "erase", "redrive", "schedule", "abort"}

// lockedError is a store's lock, met before a command has read, asked or changed anything.
type lockedError struct {
	dir string
	error
}

func (e lockedError) Unwrap() error { return e.error }

// handOver has the program that holds the lock carry out a command line that was parsed as cmd.
func handOver(ctx context.Context, streams Streams, cmd *cobra.Command, args []string, locked lockedError) error {
	request := requestFor(streams, cmd, args)
	if !slices.Contains(hostedCommands, request.Command[0]) {
		return failure{explainLock(locked.error)}
	}
	conn, err := link.Dial(locked.dir)
	if errors.Is(err, fs.ErrPermission) {
		return failure{fmt.Errorf("%w\nit takes commands only from its own user and root: %w", locked.error, err)}
	} else if err != nil {
		return failure{fmt.Errorf("%w\nif that program calls admin.Serve, of package log/admin, this command works while it runs", explainLock(locked.error))}
	}
	result, err := link.Call(ctx, conn, request, link.Local{
		In: streams.In, Out: streams.Out, Err: streams.Err, Paths: inputPaths(cmd), IsBrokenPipe: isBrokenPipe,
		Pipe: func(w io.Writer) (int64, bool) { return unreadBytes(w), readerGone(w) },
	})
	switch {
	case err != nil:
		return failure{err}
	case result.Usage:
		return usageError{errors.New(result.Error)}
	case result.Error != "":
		return failure{errors.New(result.Error)}
	}
	return nil
}

func requestFor(streams Streams, cmd *cobra.Command, args []string) link.Request {
	r := link.Request{
		Command:     strings.Fields(cmd.CommandPath())[1:],
		Times:       map[string]time.Time{},
		Terminal:    [3]bool{readsTerminal(streams.In), writesTerminal(streams.Out), writesTerminal(streams.Err)},
		RegularFile: [3]bool{false, writesRegularFile(streams.Out), writesRegularFile(streams.Err)},
	}
	_, r.Args, _ = cmd.Root().Find(args) // it has found cmd before
	r.Dir, _ = os.Getwd()                // only a relative DEST needs it
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if from, ok := flag.Value.(*fromFlag); ok {
			r.Times[flag.Name] = from.time
		}
	})
	return r
}

// inputPaths returns the arguments that cmd's usage line calls FILE.
func inputPaths(cmd *cobra.Command) (paths []string) {
	for i, arg := range cmd.Flags().Args() {
		if argumentName(cmd, i) == "FILE" {
			paths = append(paths, arg)
		}
	}
	return paths
}
