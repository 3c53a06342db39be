// Package topics serves the requests by which Kafka's clients create, configure, trim and
// delete a store's topics.
package topics

import (
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// maxPartitions is how many partitions clients may bring a store to, over all its topics.
const maxPartitions = 10_000

// Manager answers the requests that manage a store's topics. It is safe for concurrent use.
type Manager struct {
	topics        *store.Registry
	defaults      store.Config
	maxPartitions int
	code          func(error) int16

	growing sync.Mutex // held to add partitions, so that two requests cannot both take the last
}

// New returns a manager whose topics get the defaults, as far as clients give no settings. It
// passes errors to code, which is [access.Code], and may log those that a client is not told in full.
func New(s *log.Store, defaults log.Config, code func(error) int16) *Manager {
	defaults.Partitions = max(defaults.Partitions, 1)
	return &Manager{topics: store.StoreBehind(s).Topics, defaults: store.ConfigBehind(defaults), maxPartitions: maxPartitions, code: code}
}

// room is how many more partitions clients may add.
type room struct{ left, limit int }

// grow calls do with the sole right to add partitions.
func (m *Manager) grow(do func(*room)) {
	m.growing.Lock()
	defer m.growing.Unlock()
	do(&room{m.maxPartitions - m.topics.CountPartitions(), m.maxPartitions})
}

// take calls add, unless n partitions are more than are left.
func (r *room) take(n int, add func() error) error {
	if n > r.left {
		return access.Refuse(kerr.PolicyViolation, "clients may bring the store to %d partitions, and %d more are over that", r.limit, n)
	}
	err := add()
	if err == nil {
		r.left -= n
	}
	return err
}

var errRepeated = access.Refuse(kerr.InvalidRequest, "the request names it more than once")

// outcome returns the code and the message for a response. Only a refusal has a message of its
// own, since the store's errors may name its files.
func (m *Manager) outcome(err error) (code int16, message *string) {
	const maxMessage = 1000 // it may quote a name of any length
	if err == nil {
		return 0, nil
	}
	code = m.code(err)
	text := kerr.TypedErrorForCode(code).Description
	refused, isRefusal := errors.AsType[access.RefusalError](err)
	switch {
	case isRefusal:
		text = fmt.Sprintf("%.*s", maxMessage, refused.Reason)
	case errors.Is(err, log.ErrReadOnly):
		text = "the store is read-only"
	case errors.Is(err, log.ErrFull):
		text = "the store is full"
	}
	return code, &text
}

// allow returns why the client may not do op with a topic of that name, if that is so.
func allow(client *access.Client, name string, op access.Operation) error {
	return kerr.ErrorForCode(client.CheckTopic(name, op))
}

// lookUp returns a topic with which the client may do op.
func (m *Manager) lookUp(client *access.Client, name string, op access.Operation) (*store.Topic, error) {
	if err := allow(client, name, op); err != nil {
		return nil, err
	}
	t, err := m.topics.Lookup(name)
	if errors.Is(err, log.ErrNotFound) {
		return nil, access.Refuse(kerr.UnknownTopicOrPartition, "there is no topic %q", name)
	}
	return t, err
}

// distinct yields the first item for each key, with errRepeated if there are others.
func distinct[Item any, Key comparable](items []Item, keyOf func(Item) Key) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		counts := map[Key]int{}
		for _, item := range items {
			counts[keyOf(item)]++
		}
		for _, item := range items {
			count := counts[keyOf(item)]
			delete(counts, keyOf(item))
			var err error
			if count > 1 {
				err = errRepeated
			}
			if count > 0 && !yield(item, err) {
				return
			}
		}
	}
}
