package consumer

import (
	"context"
	"iter"

	"github.com/furrow/furrow/log"
)

// Source gives [Run] partitions to consume. [*Member] is one.
type Source interface {
	// Leases yields each partition as it is assigned to the caller, who must
	// release it, until ctx ends. An error is the last thing that it yields. A
	// partition is yielded again only after its last lease has been released.
	Leases(ctx context.Context) iter.Seq2[Lease, error]
}

// Lease is the sole right to consume one partition for a group. Fetch and Commit
// may run at the same time, but neither beside itself or Release.
//
// An error that matches [log.ErrTruncated], from either, says that the lease is
// no longer valid. Its holder releases it, and goes on with the next.
type Lease interface {
	// Partition names what is leased.
	Partition() (topic string, id int)

	// Progress returns what the group had committed when the lease began.
	Progress() log.Progress

	// Fetch returns records from an offset on, which are the caller's to keep,
	// and the offset that it has reached. It waits until that is beyond from, but
	// there may be no record on the way. From never falls. If it is below the
	// partition's start, the error is a [*log.RangeError].
	Fetch(ctx context.Context, from int64) (recs []log.Record, next int64, err error)

	// Commit stores the group's whole progress durably. A source that cannot
	// store all of it keeps the Offset, and records are then repeated.
	Commit(log.Progress) error

	// Revoked is closed when the partition is wanted back. Commit still works.
	Revoked() <-chan struct{}

	// Release ends the lease.
	Release()
}
