package log

import "sync/atomic"

// Partitioner chooses a record's partition for a [Producer]: an id from 0 to
// partitions-1, where partitions is at least 1. It runs in [Producer.Send], so it
// must be safe for concurrent use if that is used concurrently. This package's are.
type Partitioner func(rec Record, partitions int) int

// HashPartitioner routes as [Topic.Append] does: by the hash of the key, like
// Kafka's Java client, and records with a nil key to each partition in turn.
func HashPartitioner() Partitioner { return keyedOr(RoundRobinPartitioner()) }

// RoundRobinPartitioner takes each partition in turn. It ignores keys, so a key's
// records are not kept in order.
func RoundRobinPartitioner() Partitioner {
	var sent atomic.Uint64
	return func(_ Record, partitions int) int { return int((sent.Add(1) - 1) % uint64(partitions)) }
}

// StickyPartitioner routes keys as [HashPartitioner] does. Records with a nil key
// stay with one partition for about 64 KiB before they move to the next, which
// makes for fewer and larger appends.
func StickyPartitioner() Partitioner {
	const stint, perRecord = 64 << 10, 10
	var sent atomic.Uint64
	return keyedOr(func(rec Record, partitions int) int {
		// No record counts for more than a stint, so that no partition is skipped.
		size := uint64(min(payloadBytes(&rec), stint-perRecord) + perRecord)
		return int((sent.Add(size) - size) / stint % uint64(partitions))
	})
}

func keyedOr(keyless Partitioner) Partitioner {
	return func(rec Record, partitions int) int {
		if rec.Key == nil {
			return keyless(rec, partitions)
		}
		return partitionOfKey(rec.Key, partitions)
	}
}

func partitionOfKey(key []byte, partitions int) int { return int(murmur2(key)&0x7fffffff) % partitions }
