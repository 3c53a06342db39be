// Package server lets Kafka's clients, in any language, use a store that this program has open.
//
// They produce, fetch, consume in groups and manage topics, beside the program's own use of the
// store. It is one node, with no replication, and it does not offer Kafka's transactions.
package server

import (
	"context"
	"fmt"
	"net"

	"github.com/furrow/furrow/internal/server"
	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
)

// Serve answers Kafka's protocol on l, and listens nowhere else. For TLS, pass a listener from
// [crypto/tls.NewListener]. A read-only store can be fetched from, and refuses changes.
//
// An acknowledgement means what the topic's [log.SyncMode] says, and a fetch returns only
// committed records, whatever the client asks for.
//
// When ctx ends, Serve closes its connections, waits for its goroutines, and returns nil. If the
// store is closed first it returns [log.ErrClosed], and if l fails, that error. Options that are
// not allowed are [log.ErrInvalid]. It closes l in any case, and never closes the store.
func Serve(ctx context.Context, s *log.Store, l net.Listener, opts Options) error {
	if s == nil || l == nil {
		return fmt.Errorf("serve Kafka's protocol: %w: the store or the listener is nil", log.ErrInvalid)
	}
	if err := server.Serve(ctx, s, l, opts.config()); err != nil {
		return fmt.Errorf("serve Kafka's protocol on %v: %w", l.Addr(), err)
	}
	return nil
}

func (o *Options) config() server.Config {
	cfg := server.Config{
		Advertise: o.Advertise, Authenticate: o.Authenticate, CreateTopics: o.CreateTopics, TopicDefaults: o.TopicDefaults,
		MaxRequestBytes: o.MaxRequestBytes, MaxBufferedBytes: o.MaxBufferedBytes, MaxConnections: o.MaxConnections,
		IdleTimeout: o.IdleTimeout, Logger: o.Logger,
	}
	if o.Authorize != nil {
		cfg.Policy = func(c *access.Client, op access.Operation, topic, group string) bool {
			return o.Authorize(clientOf(c), Action{Operation: Operation(op), Topic: topic, Group: group})
		}
	}
	if o.Quota != nil {
		cfg.Quota = func(c *access.Client, op access.Operation, topic string) *quota.Quota {
			return o.Quota(clientOf(c), Action{Operation: Operation(op), Topic: topic})
		}
	}
	return cfg
}

func clientOf(c *access.Client) Client { return Client{User: c.User, ID: c.ID, Addr: c.Addr} }
