package clients

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"os/exec"
	"path/filepath"
)

// feed runs a client that is a program of its own, and gives it a line for each key and value.
func feed(cmd *exec.Cmd, records iter.Seq2[string, string]) error {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for key, value := range records {
		if _, err = fmt.Fprintln(stdin, key, value); err != nil {
			break
		}
	}
	return explain(cmd, errors.Join(err, stdin.Close(), cmd.Wait()))
}

// readRecords runs a program that prints a line for each record: its partition, offset, key and value.
func readRecords(cmd *exec.Cmd, handle func(record)) error {
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for lines := bufio.NewReader(stdout); ; {
		var r record
		_, err := fmt.Fscanln(lines, &r.partition, &r.offset, &r.key, &r.value)
		if errors.Is(err, io.EOF) {
			return explain(cmd, unlessCanceled(cmd.Wait()))
		} else if err != nil {
			return explain(cmd, errors.Join(err, cmd.Process.Kill(), cmd.Wait()))
		}
		handle(r)
	}
}

// explain adds what the program has said to its error.
func explain(cmd *exec.Cmd, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, cmd.Stderr)
	}
	return nil
}
