// Package app is the whole furrow command: package cli, and the parts that cli cannot
// import, because package admin links it into users' programs.
package app

import (
	"context"

	"github.com/furrow/furrow/internal/command/cli"
)

// Run is [cli.Run] with all of the command's parts.
func Run(ctx context.Context, args []string, streams cli.Streams) int {
	return cli.Run(ctx, args, streams, cli.Parts{Forward: forward, Serve: serve})
}
