// Jobqueue is a service that sends webhooks: durably, in order for each tenant, and
// later if asked. It has no authentication, so only its own machine can reach it.
//
//	jobqueue [-dir directory] [-port number] tenant=url ...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/furrow/furrow/log"
)

func main() {
	dir := flag.String("dir", "webhooks-data", "where the queue is kept")
	port := flag.Int("port", 8080, "where to listen, on 127.0.0.1")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
	if err == nil {
		err = run(ctx, *dir, listener, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, listener net.Listener, tenants []string) (err error) {
	urls := map[string]string{}
	for _, arg := range tenants {
		tenant, url, _ := strings.Cut(arg, "=")
		if !strings.HasPrefix(url, "http") {
			return fmt.Errorf("%q is not of the form tenant=http://host/path", arg)
		}
		urls[tenant] = url
	}
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	q, err := newQueue(store)
	if err != nil {
		return err
	}

	// When one part ends, all do.
	ctx, stop := context.WithCancel(ctx)
	server := &http.Server{Handler: q.api(urls), ReadTimeout: 10 * time.Second}
	errs := make(chan error, 3)
	go func() { defer stop(); errs <- q.later.Run(ctx) }()
	go func() { defer stop(); errs <- q.deliver(ctx, http.DefaultTransport, urls) }()
	go func() { <-ctx.Done(); errs <- server.Shutdown(context.Background()) }()
	if failure := server.Serve(listener); !errors.Is(failure, http.ErrServerClosed) {
		err = failure
	}
	stop()
	return errors.Join(err, <-errs, <-errs, <-errs)
}
