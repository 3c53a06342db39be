package server

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
)

// Options says whom to serve, and within which limits. The zero Options lets whoever reaches
// the listener do everything. The functions are called from many goroutines at once.
type Options struct {
	// Advertise is the "host:port" that clients are told to connect to, once they have made
	// contact. Set it behind a proxy or a container's port mapping, or when a TLS certificate
	// has a name and not an address. The default is the address that the client has reached.
	Advertise string

	// Authenticate checks a user's password, by SASL/PLAIN, and returns nil to let the user in.
	// Its error is logged, and not sent. PLAIN does not hide the password, so use it with TLS.
	// The default asks for no password.
	Authenticate func(ctx context.Context, user, password string) error

	// Authorize reports whether a client may do something. It is asked for each topic and group
	// of each request, so it should be quick. A client sees only the topics and groups with which
	// it may do something. The default allows everything.
	Authorize func(Client, Action) bool

	// Quota returns the quota that a client's reading or writing of a topic counts against, or
	// nil for none. Return the same one for all that is to share a limit, be that a user or a topic.
	// Over the limit, responses are delayed. Bytes count as they are sent, after compression.
	// The default is no limit.
	Quota func(Client, Action) *quota.Quota

	// CreateTopics creates a missing topic when a client asks for it, if that client allows it and
	// may [Manage] the topic. By default only an explicit request creates a topic.
	CreateTopics bool

	// TopicDefaults has the settings of the topics that clients create, as far as those give
	// none. The default is the zero [log.Config].
	TopicDefaults log.Config

	// MaxRequestBytes limits one request. A larger one ends its connection, as in Kafka.
	// The default is 32 MiB, or a quarter of MaxBufferedBytes if that is less.
	MaxRequestBytes int

	// MaxBufferedBytes limits the memory that requests and responses take over all connections,
	// decoded and decompressed. At the limit, requests wait. It is at least 16 MiB, and four times
	// MaxRequestBytes. The default is 256 MiB, or four times MaxRequestBytes if that is more.
	MaxBufferedBytes int

	// MaxConnections limits the open connections. One more is closed at once. The default is 1,024.
	MaxConnections int

	// IdleTimeout is how long a connection may go without a request. The default is ten minutes.
	IdleTimeout time.Duration

	// Logger is told why a connection was ended, and of the store's failures. The default is the store's.
	Logger *slog.Logger
}

// Client is the sender of a request.
type Client struct {
	// User is who [Options.Authenticate] has let in. Without that it is empty.
	User string

	// ID is Kafka's client id. A client can give any, so it proves nothing.
	ID string

	// Addr is the far end of the connection.
	Addr net.Addr
}

// Action is an operation on a topic or on a group. The other name is empty.
type Action struct {
	Operation Operation
	Topic     string
	Group     string
}

// Operation is what a client does with a topic or a group.
type Operation int

const (
	// Read fetches a topic's records, or joins a group and commits its offsets.
	Read = Operation(access.Read)

	// Write appends to a topic.
	Write = Operation(access.Write)

	// Manage creates, configures, trims or deletes a topic, or deletes a group.
	Manage = Operation(access.Manage)
)

// String returns "read", "write" or "manage".
func (op Operation) String() string {
	switch op {
	case Read:
		return "read"
	case Write:
		return "write"
	case Manage:
		return "manage"
	default:
		return "unknown"
	}
}
