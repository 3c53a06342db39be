package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// passwordVariable holds the SASL password. No flag does, since others can read a
// command line.
const passwordVariable = "FURROW_SASL_PASSWORD"

// brokerFlags say how to reach a Kafka cluster.
type brokerFlags struct {
	brokers                               []string
	tls                                   bool
	caFile, certFile, keyFile, serverName string
	mechanism                             wordFlag
	user, passwordFile                    string
}

func (f *brokerFlags) register(cmd *cobra.Command) {
	f.mechanism.words = []string{"plain", "scram-sha-256", "scram-sha-512"}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.brokers, "brokers", nil, "some of the cluster's brokers, as `HOST:PORT,...`")
	flags.BoolVar(&f.tls, "tls", false, "use TLS; any of the next four flags implies it")
	flags.StringVar(&f.caFile, "tls-ca-file", "", "trust the authorities in this PEM `FILE`, and not the system's")
	flags.StringVar(&f.certFile, "tls-cert-file", "", "the client's certificate, a PEM `FILE`")
	flags.StringVar(&f.keyFile, "tls-key-file", "", "its private key, a PEM `FILE`")
	flags.StringVar(&f.serverName, "tls-server-name", "", "the `NAME` in the brokers' certificates, if that is not their host's")
	flags.Var(&f.mechanism, "sasl", "log in by plain, scram-sha-256 or scram-sha-512")
	flags.StringVar(&f.user, "sasl-user", "", "the `NAME` to log in with")
	flags.StringVar(&f.passwordFile, "sasl-password-file", "", "a `FILE` that holds the password (default $"+passwordVariable+")")
}

// Cluster says how to reach a Kafka cluster.
type Cluster struct {
	Brokers                   []string
	TLS                       *tls.Config // nil for none
	Mechanism, User, Password string      // of SASL, or empty
}

// describe dials nothing.
func (f *brokerFlags) describe(cmd *cobra.Command, stderr io.Writer) (c Cluster, err error) {
	// An empty shell variable must not turn TLS off, or widen whom it trusts.
	secured := givenAmong(cmd, "tls-ca-file", "tls-cert-file", "tls-key-file", "tls-server-name")
	if err := refuseEmpty(cmd, append(secured, "sasl-user", "sasl-password-file")...); err != nil {
		return c, usageError{err}
	}
	if err := f.check(); err != nil {
		return c, usageError{err}
	}
	c = Cluster{Brokers: f.brokers, Mechanism: f.mechanism.value, User: f.user}
	if f.tls || len(secured) > 0 {
		c.TLS, err = f.tlsConfig()
	} else if c.Mechanism == "plain" {
		warn(stderr, []string{"Without --tls, --sasl plain sends the password unencrypted."})
	}
	if err == nil && c.Mechanism != "" {
		c.Password, err = f.password()
	}
	return c, err
}

func (f *brokerFlags) check() error {
	for i, broker := range f.brokers {
		f.brokers[i] = strings.TrimSpace(broker)
		if host, _, ok := parseAddress(f.brokers[i]); !ok || host == "" {
			return fmt.Errorf("--brokers has %q; want HOST:PORT, such as kafka-1:9092", broker)
		}
	}
	switch {
	case len(f.brokers) == 0:
		return errors.New("missing --brokers; there is no default address")
	case (f.certFile == "") != (f.keyFile == ""):
		return errors.New("--tls-cert-file and --tls-key-file go together")
	case f.mechanism.value == "" && f.user+f.passwordFile != "":
		return errors.New("--sasl-user and --sasl-password-file need --sasl")
	case f.mechanism.value != "" && f.user == "":
		return errors.New("--sasl needs --sasl-user")
	case f.mechanism.value != "" && f.passwordFile == "" && os.Getenv(passwordVariable) == "":
		return errors.New("--sasl needs a password, from --sasl-password-file or $" + passwordVariable)
	}
	return nil
}

func (f *brokerFlags) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: f.serverName}
	if f.caFile != "" {
		authorities, err := readText(f.caFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", f.caFile)
		}
	}
	if f.certFile != "" {
		pair, err := readKeyPair(f.certFile, f.keyFile)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (f *brokerFlags) password() (password string, err error) {
	password = os.Getenv(passwordVariable)
	if f.passwordFile != "" {
		if password, err = readText(f.passwordFile); err != nil {
			return "", err
		}
		if password == "" || strings.Contains(password, "\n") {
			return "", fmt.Errorf("%s must hold one line, the password", f.passwordFile)
		}
	}
	return password, nil
}
