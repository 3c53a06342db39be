package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/furrow/furrow/log"
)

// readingOptions keep a Member from aborted records, and from moving unasked.
func readingOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeStartOffset(kgo.NoResetOffset()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
	}
}

// checkClient refuses options that name no broker, or that contradict what this
// package promises. It dials nothing.
func checkClient(opts []kgo.Opt) error {
	if slices.ContainsFunc(opts, func(o kgo.Opt) bool { return o == nil }) {
		return fmt.Errorf("%w: a client option is nil", log.ErrInvalid)
	}
	// The empty list takes the place of franz-go's default, which is this machine.
	opts = slices.Concat([]kgo.Opt{kgo.SeedBrokers()}, readingOptions(), opts)
	if err := kgo.ValidateOpts(opts...); err != nil {
		return fmt.Errorf("%w: client options: %w", log.ErrInvalid, err)
	}
	// Only a client can tell what the options say, so make one that has no network.
	offline := func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
	probe, err := kgo.NewClient(append(opts, kgo.DialTLSConfig(nil), kgo.Dialer(offline))...)
	if err != nil {
		return fmt.Errorf("%w: client options: %w", log.ErrInvalid, err)
	}
	defer probe.Close()

	seeds, _ := probe.OptValue(kgo.SeedBrokers).([]string)
	for _, seed := range seeds {
		host, _, err := net.SplitHostPort(seed)
		if err != nil {
			host = seed
		}
		if strings.Trim(host, "[] ") == "" {
			return fmt.Errorf("%w: the seed broker %q has no host", log.ErrInvalid, seed)
		}
	}
	topics, _ := probe.OptValue(kgo.ConsumeTopics).([]string)
	partitions, _ := probe.OptValue(kgo.ConsumePartitions).(map[string]map[int32]kgo.Offset)
	for _, option := range []struct {
		name string
		set  bool
	}{
		{"DisableIdempotentWrite", probe.OptValue(kgo.DisableIdempotentWrite) == true}, // which weaker acks need
		{"TransactionalID", probe.OptValue(kgo.TransactionalID) != ""},
		{"ConsumerGroup", probe.OptValue(kgo.ConsumerGroup) != ""},
		{"ShareGroup", probe.OptValue(kgo.ShareGroup) != ""},
		{"ConsumeTopics", len(topics) > 0},
		{"ConsumePartitions", len(partitions) > 0},
		{"ConsumeRegex", probe.OptValue(kgo.ConsumeRegex) == true},
		{"ConsumeStartOffset", probe.OptValue(kgo.ConsumeStartOffset) != kgo.NoResetOffset()},
		{"ConsumeResetOffset", probe.OptValue(kgo.ConsumeResetOffset) != kgo.NoResetOffset()},
		{"FetchIsolationLevel", probe.OptValue(kgo.FetchIsolationLevel) != int8(1)},
		{"AdjustFetchOffsetsFn", !reflect.ValueOf(probe.OptValue(kgo.AdjustFetchOffsetsFn)).IsNil()},
		{"OnOffsetsFetched", !reflect.ValueOf(probe.OptValue(kgo.OnOffsetsFetched)).IsNil()},
	} {
		if option.set {
			return fmt.Errorf("%w: the client option kgo.%s cannot be used here", log.ErrInvalid, option.name)
		}
	}
	return nil
}
