package groups

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
)

const (
	minSession = 100 * time.Millisecond
	maxSession = 30 * time.Minute

	maxProtocols       = 32       // that one member offers
	maxMemberBytes     = 1 << 20  // of a member's subscription, and of its assignment
	maxHeldBytes       = 64 << 20 // by the members of all groups
	maxOffsetMetadata  = 4096     // as in Kafka
	bytesForEachMember = 1024     // about what one takes besides what it has sent
)

// limits bound what clients can make the process hold.
type limits struct {
	groups      int   // with members, and likewise stored
	members     int   // of one group
	storedBytes int64 // of all groups' progress, with its metadata
}

var defaultLimits = limits{groups: 10_000, members: 1000, storedBytes: 32 << 20}

// budget counts bytes against a limit. It is safe for concurrent use.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take counts n bytes, which may be fewer than none, unless they are more than is left.
func (b *budget) take(n int) error {
	used := b.used.Add(int64(n))
	if n <= 0 || used <= b.limit {
		return nil
	}
	b.give(n)
	return access.Refuse(kerr.GroupMaxSizeReached, "the members of all groups may hold %d bytes", b.limit)
}

func (b *budget) give(n int) { b.used.Add(-int64(n)) }

// checkRoom refuses, with that error, to store a new group, or a group in a new topic, beyond
// the limits. What is stored can always be moved.
func (c *Coordinator) checkRoom(g *store.Group, partitions []*store.Partition, kafka *kerr.Error) error {
	groups, bytes, err := store.StoreBehind(c.store).Groups.Size()
	if err != nil || groups < c.limits.groups && bytes < c.limits.storedBytes {
		return err
	}
	fits, err := g.IsStored()
	for i := 0; i < len(partitions) && fits && bytes >= c.limits.storedBytes; i++ {
		fits, err = g.Reads(partitions[i])
	}
	if fits || err != nil {
		return err
	}
	return access.Refuse(kafka, "the store has %d groups in %d bytes, and clients may add to them up to %d groups and %d bytes; delete some",
		groups, bytes, c.limits.groups, c.limits.storedBytes)
}

// oversized returns the partitions whose metadata would take the stored bytes over the limit.
func (c *Coordinator) oversized(g *store.Group, offsets store.Offsets) (over []*store.Partition, err error) {
	_, bytes, err := store.StoreBehind(c.store).Groups.Size()
	var added int64
	for _, to := range offsets {
		added += int64(len(to.Metadata))
	}
	if err != nil || added == 0 || bytes+added <= c.limits.storedBytes {
		return nil, err
	}
	stored, err := g.Offsets()
	for p, to := range offsets {
		if len(to.Metadata) > len(stored[p].Metadata) {
			over = append(over, p)
		}
	}
	return over, err
}
