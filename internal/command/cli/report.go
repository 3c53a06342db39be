package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

// report is what a command has to tell. Its String is for people, and its fields
// are its JSON, in which a list is never null.
type report interface{ String() string }

// reportFlags say how a report is printed.
type reportFlags struct{ asJSON bool }

func (f *reportFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the report as one JSON object")
}

// print takes a closed pipe for success, which leaves the exit code to the findings.
func (f *reportFlags) print(ctx context.Context, stdout io.Writer, r report) (err error) {
	if out := (output{ctx, stdout}); f.asJSON {
		err = json.NewEncoder(out).Encode(r)
	} else {
		_, err = io.WriteString(out, r.String())
	}
	if errors.Is(err, errOutputClosed) {
		return nil
	}
	return err
}

// reporting completes a command that prints what look finds in a read-only store.
// Its first argument is DIR, and look gets the rest.
func reporting(streams Streams, cmd *cobra.Command, look func(store *log.Store, dir string, args []string) (report, error)) *cobra.Command {
	var f reportFlags
	f.register(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if _, err := requireStore(args[0]); err != nil {
			return err
		}
		r, err := inspect(args[0], streams.Err, func(store *log.Store) (report, error) { return look(store, args[0], args[1:]) })
		if err != nil {
			return err
		}
		return f.print(cmd.Context(), streams.Out, r)
	})
	return cmd
}
