package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/command/link"
	engine "github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// host is the program that carries out a command line on the store that it has open.
type host struct {
	store   *log.Store
	session *link.Session
}

// ListenForCommands is admin.Serve in two steps. Commands can connect once it has returned,
// and serve carries them out.
func ListenForCommands(store *log.Store) (serve func(context.Context) error, err error) {
	inner := engine.StoreBehind(store)
	var l net.Listener
	stop, err := inner.Serve(func() (stop func(), err error) {
		l, err = link.Listen(inner.Dir())
		return func() { _ = l.Close() }, err // a socket that stays is as one left by a crash
	})
	if err != nil {
		return nil, fmt.Errorf("serve %s: %w", inner.Dir(), err)
	}
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, stop)()
		link.Serve(l, store.Options().Logger, Handler(store))
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("serve %s: %w", inner.Dir(), log.ErrClosed)
	}, nil
}

// Handler carries out the command lines that are handed over to a program, on its store.
func Handler(store *log.Store) link.Handler {
	return func(ctx context.Context, s *link.Session) link.Result {
		cmd, err := parseRequest(Streams{In: s.In, Out: s.Out, Err: s.Err, host: &host{store, s}}, s.Request)
		if err != nil {
			return link.Result{Error: fmt.Sprintf("the program that has the store open was built with Furrow %s, and this command is %s: %v\n"+
				"nothing was changed; use the furrow command of the program's version", link.Version(), s.Version, err)}
		}
		cmd.SetContext(ctx)
		err = cmd.RunE(cmd, cmd.Flags().Args())
		if err == nil {
			return link.Result{}
		}
		_, failed := errors.AsType[failure](err)
		return link.Result{Error: messageOf(err), Usage: !failed}
	}
}

// parseRequest fails only for a line that another version has accepted. It keeps clear of
// cobra's Find and Execute, which would bring in the program's own global flags and hooks.
func parseRequest(streams Streams, r link.Request) (*cobra.Command, error) {
	unknown := fmt.Errorf("unknown command %q", strings.Join(r.Command, " "))
	if len(r.Command) == 0 || !slices.Contains(hostedCommands, r.Command[0]) {
		return nil, unknown
	}
	cmd := new(cobra.Command)
	addCommands(cmd, streams, Parts{})
	for _, name := range r.Command {
		i := slices.IndexFunc(cmd.Commands(), func(c *cobra.Command) bool { return c.Name() == name })
		if i < 0 {
			return nil, unknown
		}
		cmd = cmd.Commands()[i]
	}
	if err := cmd.Flags().Parse(r.Args); err != nil {
		return nil, err
	}
	for name, t := range r.Times {
		if flag := cmd.Flags().Lookup(name); flag != nil {
			if from, ok := flag.Value.(*fromFlag); ok {
				from.time = t
			}
		}
	}
	return cmd, cmd.ValidateArgs(cmd.Flags().Args())
}

// stat is [os.Stat] where the command was typed.
func (s Streams) stat(path string) (fs.FileInfo, error) {
	if s.host != nil {
		return s.host.session.Stat(path)
	}
	return os.Stat(path)
}

// open is [os.Open] where the command was typed.
func (s Streams) open(path string) (io.ReadCloser, error) {
	if s.host != nil {
		return s.host.session.Open(path)
	}
	return os.Open(path)
}

// resolve returns what a path that was typed is called in this process.
func (s Streams) resolve(path string) (string, error) {
	switch {
	case s.host == nil || filepath.IsAbs(path):
		return path, nil
	case s.host.session.Dir == "":
		return "", fmt.Errorf("%s is relative, and the working directory is gone", path)
	}
	return filepath.Join(s.host.session.Dir, path), nil
}

// The rest are what the command may do to a store, and the public API may not.

func dirOf(store *log.Store) string { return engine.StoreBehind(store).Dir() }

// resetGroup is [log.Group.Reset], except that running members go on from offset.
func resetGroup(store *log.Store, name string, p *log.Partition, offset int64) error {
	group, err := engine.StoreBehind(store).Groups.Get(name)
	if err == nil {
		err = group.ResetRunning(engine.PartitionBehind(p), offset)
	}
	if err != nil {
		return fmt.Errorf("group %q: %w", name, err)
	}
	return nil
}

// borrowClaims is [log.Group.Claim], except that the claims give way to a member that starts later.
func borrowClaims(store *log.Store, group *log.Group, partitions []*log.Partition) (claims []*log.Claim, err error) {
	inner, err := engine.StoreBehind(store).Groups.Get(group.Name())
	if err != nil {
		return nil, err
	}
	var behind []*engine.Partition
	for _, p := range partitions {
		behind = append(behind, engine.PartitionBehind(p))
	}
	err = inner.Borrow(behind, func() (err error) {
		claims, err = group.Claim(partitions...)
		return err
	})
	return claims, err
}
