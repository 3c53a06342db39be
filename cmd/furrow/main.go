// Furrow writes, reads and looks after a Furrow or Kafka log directory.
//
// Usage:
//
//	furrow produce DIR TOPIC [FILE...]
//	furrow consume DIR TOPIC
//	furrow stat DIR
//	furrow serve DIR
//
// Run furrow help for all the commands and their flags.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/furrow/furrow/internal/command/app"
	"github.com/furrow/furrow/internal/command/cli"
)

func main() {
	// A closed pipe then arrives as a write error, and not as a sudden death.
	signal.Ignore(syscall.SIGPIPE)

	// The first signal asks for an orderly stop; the second kills as usual.
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore)

	os.Exit(app.Run(ctx, os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
