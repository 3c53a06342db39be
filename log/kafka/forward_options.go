package kafka

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// ForwardOptions says what to forward, and where. Group, Topics and Client have no
// default.
type ForwardOptions struct {
	// Group is the store's group that remembers what the cluster has acknowledged.
	// A new one starts at the oldest record. Give each cluster its own.
	Group string

	// Topics are the store's topics to forward.
	Topics []string

	// Rename gives, for some of the Topics, their names on the cluster. The default
	// is the same name.
	Rename map[string]string

	// Client says how to reach the cluster, and must have [kgo.SeedBrokers]. Forward
	// makes its own batches, always idempotent and acknowledged by all replicas in
	// sync, so options for the client's producer have no effect. Those that ask for
	// less, for transactions or for consuming are [log.ErrInvalid].
	Client []kgo.Opt

	// Compression applies to the batches that are sent, except one with a record that
	// [log.Partition.Append] would refuse and Kafka allows. The default is none.
	Compression log.Codec

	// UntilCaughtUp makes Forward return once it has forwarded what the topics held
	// when it was called. The default is to wait for more.
	UntilCaughtUp bool

	// OnMissed is told of offsets that were removed before they were forwarded. If it
	// returns true they are skipped. Otherwise, as by default, Forward stops with the
	// error. It may be called for several partitions at once.
	OnMissed func(*consumer.MissedError) (skip bool)

	// Progress is told where each partition stands: at the start, and after each
	// commit. Calls do not overlap, and hold up the commits. The default is to tell
	// nobody.
	Progress func(Forwarded)

	// Logger is warned of failures that are tried again. The default is [slog.Default].
	Logger *slog.Logger
}

// Forwarded is how far [Forward] has got in one partition. It marshals to JSON.
type Forwarded struct {
	Topic     string // the store's name for it
	Partition int

	// Offset is the group's committed offset. End is the partition's, or the one at
	// which UntilCaughtUp stops.
	Offset, End int64

	// Records is how many the cluster has acknowledged in this call of Forward, and
	// Bytes their size as sent.
	Records, Bytes int64
}

func (o ForwardOptions) validate() error {
	if len(o.Topics) == 0 {
		return fmt.Errorf("%w: no topic is named", log.ErrInvalid)
	}
	for from, to := range o.Rename {
		if !slices.Contains(o.Topics, from) {
			return fmt.Errorf("%w: topic %q is renamed but not forwarded", log.ErrInvalid, from)
		}
		if to == "" {
			return fmt.Errorf("%w: the new name of topic %q is empty", log.ErrInvalid, from)
		}
	}
	if o.Compression < log.Uncompressed || o.Compression > log.Zstd {
		return fmt.Errorf("%w: unknown compression %d", log.ErrInvalid, o.Compression)
	}
	return checkClient(o.Client)
}
