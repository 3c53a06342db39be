package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

// Serving is server.Options, as far as the command sets them.
type Serving struct {
	Advertise                                         string
	Authenticate                                      func(ctx context.Context, user, password string) error
	CreateTopics                                      bool
	TopicDefaults                                     log.Config
	MaxRequestBytes, MaxBufferedBytes, MaxConnections int
	IdleTimeout                                       time.Duration
}

type serveFlags struct {
	listener                                    listenerFlags
	topicDefaults                               configFlags
	createTopics, dropOldest, yes               bool
	maxBytes, maxRequestBytes, maxBufferedBytes sizeFlag
	maxConnections                              numberFlag
	idleTimeout                                 ageFlag
}

func newServeCommand(streams Streams, parts Parts) *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve DIR",
		Short: "Let Kafka's clients use the store",
		Long: `Answer Kafka's protocol for the store at DIR, which is created if need be, and print
the address. Clients can produce, consume in groups and manage topics, until it is
interrupted. It is one node, with no replication and no transactions.

The other commands work on the store meanwhile, except for repair and forward.

By default it listens on loopback and asks for no password, so every user of this
machine can read and change the store. Any other address needs --users-file and
TLS, or else --insecure.`,
		Example: `  furrow serve ./data --create-topics
  furrow serve ./data --max-bytes 10GiB --drop-oldest
  furrow serve ./data --listen :9093 --advertise log.example.com:9093 \
    --users-file users --tls-cert-file cert.pem --tls-key-file key.pem`,
		Args: exactArgs("DIR"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd); err != nil {
				return usageError{err}
			}
			return f.run(cmd.Context(), streams, args[0], parts)
		}),
	}
	f.register(cmd)
	return cmd
}

func (f *serveFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	f.listener.register(cmd)
	flags.BoolVar(&f.createTopics, "create-topics", false, "create a missing topic when a client first asks for it")
	f.topicDefaults.register(cmd, "of topics that clients create, as are the next three (default 1)", "sync", "retain-age", "retain-bytes")

	f.maxBytes = sizeFlag{minValue: 1 << 20, maxValue: math.MaxInt64}
	f.maxRequestBytes = sizeFlag{minValue: 1 << 10, maxValue: 256 << 20}
	f.maxBufferedBytes = sizeFlag{minValue: 1 << 20, maxValue: math.MaxInt}
	f.maxConnections = numberFlag{minValue: 1, maxValue: math.MaxInt32}
	flags.Var(&f.maxBytes, "max-bytes", "cap on the store's files, at which producers are refused (default none)")
	flags.BoolVar(&f.dropOldest, "drop-oldest", false, "at the cap, delete the oldest records instead")
	flags.Var(&f.maxRequestBytes, "max-request-bytes", "limit on one request (default 32MiB)")
	flags.Var(&f.maxBufferedBytes, "max-buffered-bytes", "limit on the memory of all requests and responses (default 256MiB)")
	flags.Var(&f.maxConnections, "max-connections", "limit on open connections (default 1024)")
	flags.Var(&f.idleTimeout, "idle-timeout", "close a connection that sends nothing for this long (default 10m)")
	for _, name := range []string{"max-bytes", "max-request-bytes", "max-buffered-bytes", "idle-timeout"} {
		flags.Lookup(name).DefValue = "0" // which help leaves out
	}
	registerYes(cmd, &f.yes)
}

func (f *serveFlags) check(cmd *cobra.Command) error {
	switch {
	case f.dropOldest && !f.maxBytes.given:
		return errors.New("--drop-oldest needs --max-bytes")
	case f.maxBufferedBytes.given && f.maxBufferedBytes.value < 4*f.maxRequestBytes.value:
		return errors.New("--max-buffered-bytes must be at least four times --max-request-bytes")
	}
	return f.listener.check(cmd)
}

func (f *serveFlags) serving() (Serving, error) {
	opts := Serving{
		Advertise: f.listener.advertise, CreateTopics: f.createTopics, TopicDefaults: f.topicDefaults.applyTo(log.Config{}),
		MaxRequestBytes: int(f.maxRequestBytes.value), MaxBufferedBytes: int(f.maxBufferedBytes.value),
		MaxConnections: int(f.maxConnections.value), IdleTimeout: time.Duration(f.idleTimeout),
	}
	if f.listener.usersFile == "" {
		return opts, nil
	}
	users, err := readUsers(f.listener.usersFile)
	opts.Authenticate = users.authenticate
	return opts, err
}

// run opens the store last, so that nothing is created for a command that is refused.
func (f *serveFlags) run(ctx context.Context, streams Streams, dir string, parts Parts) error {
	opts, err := f.serving()
	if err != nil {
		return err
	}
	if err := f.checkDir(ctx, streams, dir); err != nil {
		return err
	}
	listener, err := f.listener.listen()
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // the server has closed it, if it got that far
	store, err := f.open(dir, streams)
	if err != nil {
		return err
	}
	f.listener.warnIfExposed(streams.Err)
	stopCommands := takeCommands(ctx, store, streams)
	err = announce(listener, streams)
	if err == nil {
		err = parts.Serve(ctx, store, listener, opts)
	}
	stopCommands()
	return errors.Join(err, store.Close())
}

func (f *serveFlags) checkDir(ctx context.Context, streams Streams, dir string) error {
	if err := refusePartition(dir); err != nil {
		return err
	}
	who, err := ownerOf(dir)
	if err != nil {
		return err
	}
	if who == unrelated {
		return fmt.Errorf("no store at %s, and it holds other files; to start one, name a new or empty directory", dir)
	}
	if err := requireUnlocked(dir); err != nil || who != byKafka {
		return err
	}
	warn(streams.Err, []string{takeoverWarning(dir)})
	if f.yes {
		return nil
	}
	return askConsent(ctx, streams)
}

func (f *serveFlags) open(dir string, streams Streams) (*log.Store, error) {
	opts := log.Options{Logger: warningsTo(streams.Err), MaxBytes: f.maxBytes.value}
	if f.dropOldest {
		opts.WhenFull = log.DropOldest
	}
	store, err := log.Open(dir, opts)
	return store, explainLock(err)
}

// takeCommands lets the other commands work until stop. Clients can do without that, so a failure is only a warning.
func takeCommands(ctx context.Context, store *log.Store, streams Streams) (stop func()) {
	serve, err := ListenForCommands(store)
	if err != nil {
		warn(streams.Err, []string{"Commands that change the store will not work meanwhile: " + err.Error()})
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- serve(ctx) }()
	return func() {
		cancel()
		<-done // nil, since the store is still open
	}
}

// announce is the sign, for a script, that clients and commands can connect.
func announce(listener net.Listener, streams Streams) error {
	_, err := fmt.Fprintln(streams.Out, listener.Addr())
	return err
}
