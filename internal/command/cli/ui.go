package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/statuspage"
	"github.com/furrow/furrow/log"
)

func newUICommand(streams Streams) *cobra.Command {
	var listen string
	var buttons bool
	cmd := &cobra.Command{
		Use:   "ui DIR",
		Short: "Show a status page in the browser",
		Long: `Serve a status page for the store or Kafka directory at DIR, and print its address.
It shows topics, groups, records, what is failing, dead letters and what is
scheduled, until it is interrupted. It changes nothing and can run beside a writer,
unless --buttons is given.

It listens on loopback only, and asks for no password: every user of this machine
can read the records while it runs.`,
		Example: `  furrow ui ./data
  furrow ui /var/lib/kafka/data --listen localhost:8080
  furrow ui ./data --buttons`,
		Args: exactArgs("DIR"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			address, err := loopbackAddress(listen)
			if err != nil {
				return usageError{err}
			}
			store, err := openForPage(args[0], buttons, streams)
			if err != nil {
				return err
			}
			err = servePage(cmd.Context(), address, statuspage.New(store, statuspage.Options{Buttons: buttons}), streams)
			return errors.Join(err, store.Close())
		}),
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "the loopback `ADDRESS` to listen on; port 0 is any free one")
	cmd.Flags().BoolVar(&buttons, "buttons", false, "offer to pause, retry, redrive and cancel; holds the store as its writer")
	return cmd
}

func openForPage(dir string, buttons bool, streams Streams) (*log.Store, error) {
	who, err := requireStore(dir)
	switch {
	case err != nil:
		return nil, err
	case !buttons:
		return openReadOnly(dir, streams.Err)
	case who == byKafka:
		return nil, fmt.Errorf("%s is Kafka's, and --buttons would take it over; leave the flag out", dir)
	}
	return openWritable(dir, streams.Err)
}

// loopbackAddress asks no resolver, whose answer could be any address.
func loopbackAddress(listen string) (string, error) {
	host, port, err := net.SplitHostPort(listen)
	switch {
	case err != nil:
		return "", fmt.Errorf("--listen: %w", err)
	case host == "" || strings.EqualFold(host, "localhost"):
		host = "127.0.0.1"
	case !isLoopback(host):
		return "", fmt.Errorf("--listen: %s is not a loopback address, and the page has no password; reach it through a tunnel, as with ssh -L", host)
	}
	return net.JoinHostPort(host, port), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// requireLoopbackHost keeps out a web site that has made its own name resolve to loopback. Any
// port will do, since a tunnel may have another.
func requireLoopbackHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "the Host header must be localhost or a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// servePage returns nil when ctx ends.
func servePage(ctx context.Context, address string, page http.Handler, streams Streams) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(streams.Out, "http://%s/\n", listener.Addr()); err != nil {
		return errors.Join(err, listener.Close())
	}
	mux := http.NewServeMux()
	mux.Handle("/{$}", page)
	server := &http.Server{
		Handler:           requireLoopbackHost(mux),
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(warningsTo(streams.Err).Handler(), slog.LevelWarn),
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() }) // Serve reports what matters
	defer stop()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
