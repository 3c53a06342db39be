package clients

import (
	"context"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

// java is Kafka's own client, by way of testdata/Client.java.
type java struct{ classpath string }

func (java) idempotent() bool { return true }

func requireJava(t *testing.T) java {
	t.Helper()
	jars := os.Getenv("FURROW_KAFKA_JARS")
	if jars == "" {
		t.Skip("set FURROW_KAFKA_JARS to a directory with kafka-clients and its dependencies, such as Kafka's libs; it needs a JDK")
	}
	classes := t.TempDir()
	c := java{classes + string(filepath.ListSeparator) + filepath.Join(jars, "*")}
	out, err := exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", c.classpath, "-d", classes, "testdata/Client.java").CombinedOutput()
	if err != nil {
		t.Fatalf("javac: %v: %s", err, out)
	}
	return c
}

func (c java) command(ctx context.Context, e endpoint, verb, topic string, settings ...string) *exec.Cmd {
	// These programs end too soon to gain from the optimising compiler.
	args := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", c.classpath, "Client", verb, topic,
		"bootstrap.servers=" + e.address, "reconnect.backoff.max.ms=200"}
	if e.tls != nil {
		args = append(args, "security.protocol=SASL_SSL", "ssl.truststore.type=PEM", "ssl.truststore.location="+e.caFile, "sasl.mechanism=PLAIN",
			fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=%q password=%q;", e.user, e.password))
	}
	cmd := exec.CommandContext(ctx, "java", append(args, settings...)...)
	cmd.Stderr = new(strings.Builder)
	return cmd
}

func (c java) produce(ctx context.Context, e endpoint, topic string, codec log.Codec, records iter.Seq2[string, string]) error {
	return feed(c.command(ctx, e, "produce", topic, "compression.type="+codec.String()), records)
}

func (c java) consume(ctx context.Context, e endpoint, topic, group string, handle func(record)) error {
	cmd := c.command(ctx, e, "consume", topic, "group.id="+group, "auto.offset.reset=earliest",
		fmt.Sprint("heartbeat.interval.ms=", heartbeat.Milliseconds()), fmt.Sprint("session.timeout.ms=", session.Milliseconds()))
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel, cmd.WaitDelay = stdin.Close, patience
	return readRecords(cmd, handle)
}
