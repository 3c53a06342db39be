package clients

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"strings"

	"github.com/furrow/furrow/log"
)

// kcat stands for librdkafka.
type kcat struct{}

func (kcat) idempotent() bool { return true }

// command reads no configuration file, which could name other brokers.
func (kcat) command(ctx context.Context, e endpoint, args ...string) *exec.Cmd {
	all := []string{"-F", os.DevNull, "-b", e.address, "-X", "reconnect.backoff.max.ms=200"}
	if e.tls != nil {
		all = append(all, "-X", "security.protocol=sasl_ssl", "-X", "ssl.ca.location="+e.caFile,
			"-X", "sasl.mechanism=PLAIN", "-X", "sasl.username="+e.user, "-X", "sasl.password="+e.password)
	}
	cmd := exec.CommandContext(ctx, "kcat", append(all, args...)...)
	cmd.Stderr = new(strings.Builder)
	return cmd
}

func (kcat) explain(cmd *exec.Cmd, err error) error {
	if err != nil {
		return fmt.Errorf("kcat: %w: %s", err, cmd.Stderr)
	}
	return nil
}

func (c kcat) produce(ctx context.Context, e endpoint, topic string, codec log.Codec, records iter.Seq2[string, string]) error {
	args := []string{"-P", "-t", topic, "-K", " ", "-X", "compression.codec=" + codec.String(), "-X", "enable.idempotence=true"}
	if e.tls == nil {
		args = append(args, "-E") // outlast an outage, but not a refused login
	}
	cmd := c.command(ctx, e, args...)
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
	return c.explain(cmd, errors.Join(err, stdin.Close(), cmd.Wait()))
}

func (c kcat) consume(ctx context.Context, e endpoint, topic, group string, handle func(record)) error {
	cmd := c.command(ctx, e, "-E", "-u", "-f", `%p %o %k %s\n`, "-X", "auto.offset.reset=earliest", "-X", "check.crcs=true",
		"-X", fmt.Sprint("heartbeat.interval.ms=", heartbeat.Milliseconds()), "-X", fmt.Sprint("session.timeout.ms=", session.Milliseconds()),
		"-G", group, topic)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, patience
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
			return c.explain(cmd, unlessCanceled(cmd.Wait()))
		} else if err != nil {
			return c.explain(cmd, errors.Join(err, cmd.Process.Kill(), cmd.Wait()))
		}
		handle(r)
	}
}
