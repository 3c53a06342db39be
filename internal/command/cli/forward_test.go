package cli_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

// newCluster starts one on loopback with the topics "t" and "far", and returns its address.
func newCluster(t *testing.T, opts ...kfake.Opt) string {
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, "t", "far"))...)
	check(t, err)
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()[0]
}

// wantOnCluster waits for a topic to start with those values, of one byte each.
func wantOnCluster(t *testing.T, address, topic, want string) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics(topic))
	check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var got string
	for len(got) < len(want) && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got += string(r.Value) })
	}
	if got != want {
		t.Fatalf("the cluster has %q, want %q", got, want)
	}
}

func TestForwardGoesOnFromWhereItStopped(t *testing.T) {
	o, address := newOperator(t, "a\nb\n"), newCluster(t)
	forward := "forward DIR t --brokers " + address
	o.prints(forward+" --json", `{"partitions":[{"topic":"t","partition":0,"offset":2,"end":2,"records":2,`)
	succeed(t, "c\nd\n", "produce", o.dir, "t")
	o.exits(0, "truncate DIR t --before 3 --yes")
	o.exits(1, forward, "--skip-missed")
	wantIn(t, o.exits(0, forward+" --skip-missed --compression zstd", "skipped"), "t 0 4 4 1 ")
	wantOnCluster(t, address, "t", "abd")

	o.exits(0, forward+" --group second --rename t=far")
	wantOnCluster(t, address, "far", "d")
	o.exits(0, "groups pause DIR second")
	o.exits(1, forward+" --group second", "is paused")
	o.exits(1, forward+" --group third --rename t=absent", "absent")
}

func TestFollowingForwardLetsWritersIn(t *testing.T) {
	o, address := newOperator(t, "a\n"), newCluster(t)
	forwarder := start(t, o.args("forward DIR t --follow --brokers "+address)...)
	wantOnCluster(t, address, "t", "a")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	store, err := log.OpenWhenFree(ctx, o.dir, log.Options{})
	check(t, err)
	topic, err := store.Topic("t")
	check(t, err)
	_, err = topic.Append(log.Record{Value: []byte("b")})
	check(t, errors.Join(err, store.Close()))
	wantOnCluster(t, address, "t", "ab")

	store, err = log.OpenWhenFree(ctx, o.dir, log.Options{}) // it is free once the acknowledgement is committed
	check(t, err)
	check(t, store.Close())
	forwarder.interrupt()
	report, err := io.ReadAll(forwarder.stdout)
	check(t, err)
	(<-forwarder.done).wantExit(t, 0)
	wantIn(t, string(report), "t 0 2 2 2 ")
}

// selfSigned returns a certificate for loopback that can serve both ends, and its key.
func selfSigned(t *testing.T) (certPEM, keyPEM string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func TestForwardWithTLSAndSASL(t *testing.T) {
	cert, key := selfSigned(t)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	check(t, err)
	trusted := x509.NewCertPool()
	trusted.AddCert(pair.Leaf)
	asNotepad := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	certFile, keyFile := writeFile(t, "cert", asNotepad(cert)), writeFile(t, "key", strings.ReplaceAll(key, "\n", "\r"))
	o := newOperator(t, "a\n")
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		address := newCluster(t, kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "edge", "open sesame"),
			kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: trusted}))
		args := append(o.args("forward DIR t --sasl-user edge --sasl "+mechanism+" --brokers "+address),
			"--tls-ca-file", certFile, "--tls-cert-file", certFile, "--tls-key-file", keyFile)

		t.Setenv("FURROW_SASL_PASSWORD", "open sesame")
		wantIn(t, succeed(t, "", append(args, "--group", mechanism+" by variable")...), "t 0 1 1 1 ")
		t.Setenv("FURROW_SASL_PASSWORD", "the file comes first")
		wantIn(t, succeed(t, "", append(args, "--group", mechanism+" by file", "--sasl-password-file", writeFile(t, "password", asNotepad("open sesame\n \n")))...), "t 0 1 1 1 ")
	}
}

func TestForwardRefusesBeforeItTouchesAnything(t *testing.T) {
	t.Setenv("FURROW_SASL_PASSWORD", "")
	o, address := newOperator(t, "a\n"), newCluster(t)
	forward := "forward DIR t --brokers " + address
	o.unchanged(func() {
		o.exits(2, "forward DIR t", "no default address")
		o.exits(2, "forward DIR t --brokers "+address+",", "want HOST:PORT")
		o.exits(2, "forward DIR t --brokers "+strings.TrimPrefix(address, "127.0.0.1"), "want HOST:PORT")
		o.exits(2, forward+" --rename u=v", "one of the TOPICs")
		o.exits(2, forward+" --group=", "group name")
		o.exits(2, forward+" --tls-ca-file=", "is empty")
		o.exits(2, forward+" --tls-key-file key", "go together")
		o.exits(2, forward+" --sasl-user edge", "need --sasl")
		o.exits(2, forward+" --sasl plain --sasl-user edge", "needs a password")
		o.exits(1, forward+" --tls-ca-file DIR/furrow.json", "no certificate")
		o.exits(1, forward+" --sasl plain --sasl-user edge --sasl-password-file DIR/furrow.json", "one line", "unencrypted")
		o.exits(1, forward+" u", `no topic "u"`)
	})
}
