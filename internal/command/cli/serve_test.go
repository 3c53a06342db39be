package cli_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/furrow/furrow/log"
)

// withServer runs "furrow serve" on a free port while use does, and then interrupts it.
func withServer(t *testing.T, args []string, use func(address string)) {
	t.Helper()
	server := start(t, append([]string{"serve", "--listen", "localhost:0"}, args...)...)
	address, _ := server.stdout.ReadString('\n')
	if strings.HasPrefix(address, "127.0.0.1:") {
		use(strings.TrimSpace(address))
	} else {
		t.Errorf("it printed %q", address)
	}
	server.interrupt()
	(<-server.done).wantExit(t, 0)
}

func produceTo(t *testing.T, address, value string, opts ...kgo.Opt) error {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(address), kgo.AllowAutoTopicCreation())...)
	check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return err
	}
	return client.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte(value)}).FirstErr()
}

func TestServeTakesClientsAndCommands(t *testing.T) {
	t.Parallel()
	o := operator{t, filepath.Join(t.TempDir(), "data")}
	withServer(t, o.args("DIR --create-topics --sync periodic --retain-age 2d --max-bytes 64MiB"), func(address string) {
		check(t, produceTo(t, address, "from a client"))
		succeed(t, "from the command\n", "produce", o.dir, "t")
		o.exits(1, "serve DIR --listen localhost:0", "only one process may write")
	})
	wantConsumed(t, "from a client\nfrom the command\n", o.dir)
	o.prints("topics show DIR t", "sync periodic", "retain-age 2d")
	o.prints("stat DIR --json", `"locked":false`)
}

func TestServeLetsInOnlyItsUsers(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(cert))
	o := newOperator(t, "first\n")
	args := []string{
		o.dir, "--tls-cert-file", writeFile(t, "cert", cert), "--tls-key-file", writeFile(t, "key", key),
		"--users-file", writeFile(t, "users", "\ufeffada:2 spades\r\nbob:rake"),
	}
	withServer(t, args, func(address string) {
		login := func(user, password string) error {
			return produceTo(t, address, user, kgo.DialTLSConfig(&tls.Config{RootCAs: trusted}), kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
		}
		check(t, login("ada", "2 spades"))
		check(t, login("bob", "rake"))
		for _, user := range []string{"ada", "eve"} {
			if err := login(user, "rake"); !errors.Is(err, kerr.SaslAuthenticationFailed) {
				t.Errorf("%s with another's password: %v", user, err)
			}
		}
	})
	wantConsumed(t, "first\nada\nbob\n", o.dir)
}

// The store's lock ends each of these before it listens.
func TestServeAcceptsAnyAddressWithProtectionOrConsent(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "a\n")
	o.open(log.Options{})
	for _, flags := range [][]string{
		{"--insecure"},
		{"--users-file", writeFile(t, "users", "a:b"), "--tls-cert-file", "unread", "--tls-key-file", "unread"},
	} {
		run(t, "", append(o.args("serve DIR --listen :0"), flags...)...).wantExit(t, 1, "only one process may write")
	}
}

func TestServeLeavesADirectoryAloneWhenItCannotStart(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	o := operator{t, t.TempDir()}
	o.unchanged(func() { o.exits(1, "serve DIR --listen "+taken.Addr().String(), taken.Addr().String(), "--listen") })

	check(t, os.WriteFile(filepath.Join(o.dir, "notes.txt"), nil, 0o600))
	o.unchanged(func() { o.exits(1, "serve DIR --listen localhost:0", "holds other files") })

	check(t, os.WriteFile(filepath.Join(o.dir, "meta.properties"), nil, 0o600))
	o.unchanged(func() { o.exits(1, "serve DIR --listen localhost:0", "is Kafka's", "--yes") })
	withServer(t, o.args("DIR --yes"), func(string) {})
}
