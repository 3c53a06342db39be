package app

import (
	"context"
	"net"

	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/server"
)

func serve(ctx context.Context, store *log.Store, l net.Listener, s cli.Serving) error {
	return server.Serve(ctx, store, l, server.Options{
		Advertise: s.Advertise, Authenticate: s.Authenticate, CreateTopics: s.CreateTopics, TopicDefaults: s.TopicDefaults,
		MaxRequestBytes: s.MaxRequestBytes, MaxBufferedBytes: s.MaxBufferedBytes, MaxConnections: s.MaxConnections, IdleTimeout: s.IdleTimeout,
	})
}
