package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// scratchVariable tells the child that it is one, and where to write.
const scratchVariable = "FURROW_PEERS_SCRATCH"

// supervise runs the measurements in a child and then deletes what it wrote.
// A handler in the same process would race with the writers, and would not run
// at all after a panic in one of their goroutines.
func supervise(parent string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "furrow-peers")
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, os.Args[1:]...)
	child.Env = append(os.Environ(), scratchVariable+"="+dir)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	if err = child.Run(); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return errors.Join(err, os.RemoveAll(dir))
}
