package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strconv"
	"time"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
)

// Config is log/server's Options, which say what each field means.
type Config struct {
	Advertise     string
	Authenticate  func(ctx context.Context, user, password string) error
	Policy        access.Policy
	Quota         func(c *access.Client, op access.Operation, topic string) *quota.Quota
	CreateTopics  bool
	TopicDefaults log.Config

	MaxRequestBytes  int
	MaxBufferedBytes int
	MaxConnections   int
	IdleTimeout      time.Duration

	Logger *slog.Logger
}

const (
	minBufferedBytes = 16 << 20
	minRequestBytes  = 1 << 10

	// Until it has logged in, a client gets this much for each request, and this long for all.
	maxLoginBytes = 8 << 10
	loginTimeout  = 10 * time.Second

	// decodedWeight is the most memory that one byte of a request takes, once kmsg has decoded it
	// and the response is built. An element of two bytes becomes a struct, and one of five a map.
	decodedWeight = 128

	// maxPartitions is how many topics and partitions, together, one Produce or Fetch may name.
	maxPartitions = 32 << 10

	// maxPipelined is how many requests of one connection may await their responses.
	maxPipelined = 16

	// maxDelay is the longest that a quota delays one response, so that the client does not give it
	// up and ask again. What is left of the wait holds up the requests that follow.
	maxDelay = 5 * time.Second
)

// complete checks c, and fills in its defaults.
func (c Config) complete(st *log.Store) (Config, error) {
	if c.MaxRequestBytes < 0 || c.MaxBufferedBytes < 0 || c.MaxConnections < 0 || c.IdleTimeout < 0 {
		return c, fmt.Errorf("%w: a limit is negative", log.ErrInvalid)
	}
	if c.MaxRequestBytes != 0 && (c.MaxRequestBytes < minRequestBytes || c.MaxRequestBytes > math.MaxInt32/4) {
		return c, fmt.Errorf("%w: MaxRequestBytes is %d, and must be from 1 KiB to under 512 MiB", log.ErrInvalid, c.MaxRequestBytes)
	}
	c.MaxBufferedBytes = cmp.Or(c.MaxBufferedBytes, max(256<<20, 4*c.MaxRequestBytes))
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, min(32<<20, c.MaxBufferedBytes/4))
	if c.MaxBufferedBytes < max(minBufferedBytes, 4*c.MaxRequestBytes) {
		return c, fmt.Errorf("%w: MaxBufferedBytes is %d, and must be at least 16 MiB, and four times MaxRequestBytes", log.ErrInvalid, c.MaxBufferedBytes)
	}
	c.MaxConnections = cmp.Or(c.MaxConnections, 1024)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 10*time.Minute)
	c.Logger = cmp.Or(c.Logger, st.Options().Logger)
	if _, _, ok := splitAddress(c.Advertise); !ok && c.Advertise != "" {
		return c, fmt.Errorf("%w: Advertise is %q, and must be a host and a port, such as \"example.com:9092\"", log.ErrInvalid, c.Advertise)
	}
	if err := store.ConfigBehind(c.TopicDefaults).Validate(); err != nil {
		return c, fmt.Errorf("TopicDefaults: %w", err)
	}
	return c, nil
}

// maxDecodedBytes returns the limit on any request but Produce.
func (c *Config) maxDecodedBytes() int {
	return min(c.MaxRequestBytes, c.MaxBufferedBytes/(2*decodedWeight))
}

// quotaOf returns nil if there is none.
func (c *Config) quotaOf(client *access.Client, op access.Operation, topic string) *quota.Quota {
	if c.Quota == nil {
		return nil
	}
	return c.Quota(client, op, topic)
}

func splitAddress(address string) (host string, port int32, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, false
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	return host, int32(number), err == nil && host != "" && number != 0
}
