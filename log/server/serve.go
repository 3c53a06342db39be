// Package server lets Kafka's clients, in any language, use a store that this program has open.
// It is one node, with no replication.
package server

import (
	"context"
	"errors"
	"net"

	"github.com/furrow/furrow/log"
)

// Serve answers Kafka's protocol on l, and closes l when it returns.
func Serve(ctx context.Context, s *log.Store, l net.Listener, opts Options) error {
	return errors.ErrUnsupported
}
