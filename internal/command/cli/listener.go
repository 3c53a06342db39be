package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// listenerFlags say where serve listens, and whom it lets in.
type listenerFlags struct {
	address, advertise           string
	usersFile, certFile, keyFile string
	insecure                     bool
}

func (f *listenerFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "listen", "127.0.0.1:9092", "the `HOST:PORT` to listen on; port 0 is any free one")
	flags.StringVar(&f.advertise, "advertise", "", "the `HOST:PORT` that clients are sent to (default the one that they have reached)")
	flags.StringVar(&f.usersFile, "users-file", "", "let in only those in this `FILE`, a NAME:PASSWORD a line, by SASL/PLAIN")
	flags.StringVar(&f.certFile, "tls-cert-file", "", "use TLS, with the certificate in this PEM `FILE`")
	flags.StringVar(&f.keyFile, "tls-key-file", "", "its private key, a PEM `FILE`")
	flags.BoolVar(&f.insecure, "insecure", false, "listen beyond loopback without passwords, or without TLS")
}

func (f *listenerFlags) check(cmd *cobra.Command) error {
	if err := refuseEmpty(cmd, "advertise", "users-file", "tls-cert-file", "tls-key-file"); err != nil {
		return err
	}
	_, _, isAddress := parseAddress(f.address)
	host, port, canAdvertise := parseAddress(f.advertise)
	switch {
	case !isAddress:
		return fmt.Errorf("--listen has %q; want HOST:PORT, such as 127.0.0.1:9092", f.address)
	case f.advertise != "" && (!canAdvertise || host == "" || port == 0 || net.ParseIP(host).IsUnspecified()):
		return fmt.Errorf("--advertise has %q; want a HOST:PORT that clients can connect to", f.advertise)
	case (f.certFile == "") != (f.keyFile == ""):
		return errors.New("--tls-cert-file and --tls-key-file go together")
	case f.isExposed() && !f.insecure:
		return fmt.Errorf("%s is not on loopback, so it needs --users-file, --tls-cert-file and --tls-key-file\n"+
			"on a network that you trust, --insecure does without them", f.address)
	}
	return nil
}

// isExposed asks no resolver, whose answer could be any address.
func (f *listenerFlags) isExposed() bool {
	host, _, _ := parseAddress(f.address)
	return !isLoopback(host) && (f.usersFile == "" || f.certFile == "")
}

func (f *listenerFlags) warnIfExposed(stderr io.Writer) {
	switch {
	case !f.isExposed():
	case f.usersFile == "":
		warn(stderr, []string{"Whoever reaches " + f.address + " can read, write and delete every topic."})
	default:
		warn(stderr, []string{"Without TLS, passwords and records cross the network unencrypted."})
	}
}

func (f *listenerFlags) listen() (net.Listener, error) {
	var config *tls.Config
	if f.certFile != "" {
		pair, err := readKeyPair(f.certFile, f.keyFile)
		if err != nil {
			return nil, err
		}
		config = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	host, port, _ := parseAddress(f.address)
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(int(port))))
	if err != nil {
		return nil, fmt.Errorf("%w\nto choose another address, use --listen", err)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	return listener, nil
}
