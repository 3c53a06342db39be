// Package placement decides which disk takes each new partition.
//
// Placing by count overfills a small disk, and placing by free space sends all
// the writes to a large one. Here a disk's load follows the square root of its
// free space: with a hundred times the room, it gets ten times the load.
package placement

import "math"

// Disk is a disk that may take new partitions.
type Disk struct {
	FreeBytes int64
	Usage
}

// Usage sums up the partitions that a disk already holds.
type Usage struct {
	Partitions    int
	AppendedBytes float64 // over the same period for all disks
	GrowthBytes   float64 // what they will still take up, as far as that is known
}

// Add counts one more partition.
func (u *Usage) Add(appendedBytes, growthBytes int64) {
	u.Partitions++
	u.AppendedBytes += float64(appendedBytes)
	u.GrowthBytes += float64(growthBytes)
}

// minTraffic keeps the first few records from passing for a heavy load.
const minTraffic = 1 << 20

// tally is a disk as the partitions placed so far leave it. It counts in floats
// because limits on size may add up to more than an integer holds.
type tally struct{ free, promised, load float64 }

// Place returns an index into disks for each of n new partitions, which will grow
// to retainBytes each, or to an unknown size if that is 0. There must be a disk.
//
// A disk that cannot hold a partition besides what it has promised to the others
// is passed over, unless that goes for all of them.
func Place(disks []Disk, n int, retainBytes int64) []int {
	tallies, size := measure(disks), float64(retainBytes)
	chosen := make([]int, n)
	for i := range chosen {
		best := 0
		for j, t := range tallies {
			if t.beats(tallies[best], size) {
				best = j
			}
		}
		chosen[i] = best
		tallies[best].load++
		tallies[best].promised += size
	}
	return chosen
}

// measure gives each partition a load of one unit, and shares out as many units
// again by the bytes appended.
func measure(disks []Disk) []tally {
	var count, traffic float64
	for _, d := range disks {
		count, traffic = count+float64(d.Partitions), traffic+d.AppendedBytes
	}
	tallies := make([]tally, len(disks))
	for i, d := range disks {
		load := float64(d.Partitions) + count*d.AppendedBytes/max(traffic, minTraffic)
		tallies[i] = tally{free: float64(max(d.FreeBytes, 0)), promised: d.GrowthBytes, load: load}
	}
	return tallies
}

func (t tally) beats(other tally, size float64) bool {
	if t.holds(size) != other.holds(size) {
		return t.holds(size)
	}
	return t.pressure() < other.pressure()
}

func (t tally) holds(size float64) bool { return t.promised+max(size, 1) <= t.free }

// pressure counts the new partition in, so that empty disks differ too.
func (t tally) pressure() float64 { return (t.load + 1) / math.Sqrt(t.free) }
