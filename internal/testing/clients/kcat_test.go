package clients

import (
	"context"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

// kcat stands for librdkafka.
type kcat struct{}

func (kcat) idempotent() bool { return true }

func requireKcat(t *testing.T) {
	t.Helper()
	_, err := exec.LookPath("kcat")
	if err != nil && os.Getenv("FURROW_REQUIRE_KCAT") == "" {
		t.Skip("kcat is not installed")
	}
	check(t, err)
}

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

func (c kcat) produce(ctx context.Context, e endpoint, topic string, codec log.Codec, records iter.Seq2[string, string]) error {
	args := []string{"-P", "-t", topic, "-K", " ", "-X", "compression.codec=" + codec.String(), "-X", "enable.idempotence=true"}
	if e.tls == nil {
		args = append(args, "-E") // outlast an outage, but not a refused login
	}
	return feed(c.command(ctx, e, args...), records)
}

func (c kcat) consume(ctx context.Context, e endpoint, topic, group string, handle func(record)) error {
	cmd := c.command(ctx, e, "-E", "-u", "-f", `%p %o %k %s\n`, "-X", "auto.offset.reset=earliest", "-X", "check.crcs=true",
		"-X", fmt.Sprint("heartbeat.interval.ms=", heartbeat.Milliseconds()), "-X", fmt.Sprint("session.timeout.ms=", session.Milliseconds()),
		"-G", group, topic)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, patience
	return readRecords(cmd, handle)
}
