package clients

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func TestLoginOverTLS(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		dir := storeWith(t, log.Config{Partitions: 2}, "t")
		e, store := serveSecurely(t, dir), inspect(t, dir)

		stranger := e
		stranger.password += "?"
		err := c.produce(patient(t), stranger, "t", log.Uncompressed, firstRecords(1))
		if n := len(stored(t, store, "t")); err == nil || n > 0 {
			t.Fatalf("with a wrong password, %d records are stored: %v", n, err)
		}

		check(t, c.produce(patient(t), e, "t", log.Uncompressed, firstRecords(500)))
		want := stored(t, store, "t")
		if countRepeats(t, want, 500) != 0 {
			t.Errorf("%d records are stored", len(want))
		}
		join(t, c, e, "t", "g").wantExactly(t, want)
	})
}

func serveSecurely(t *testing.T, dir string) endpoint {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "127.0.0.1"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	cert := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	trusted := x509.NewCertPool()
	trusted.AddCert(must(x509.ParseCertificate(cert)))

	write := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, content, 0o600))
		return path
	}
	certFile := write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	keyFile := write(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
	server := serve(t, dir, "--tls-cert-file", certFile, "--tls-key-file", keyFile, "--users-file", write([]byte("ada:2 spades\n")))
	return endpoint{server.address, &tls.Config{RootCAs: trusted, ServerName: "127.0.0.1"}, certFile, "ada", "2 spades"}
}
