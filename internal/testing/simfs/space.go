package simfs

import (
	"cmp"
	"slices"
)

// Kind is how a file system spends its space.
type Kind string

// The kinds. The zero Kind counts the bytes of the files that have a name. The
// others count blocks: a hole takes none, and a deleted file keeps its own until
// it is closed.
const (
	// Ext4 needs no space for an overwrite or an empty file. Nor does tmpfs.
	Ext4 Kind = "ext4"

	// XFS is like Ext4, but creates nothing unless some blocks are free.
	XFS Kind = "xfs"

	// Btrfs needs a new block to overwrite one that is synced, and frees the old
	// one at the next sync.
	Btrfs Kind = "btrfs"
)

// Kinds are those that count blocks.
var Kinds = []Kind{Ext4, XFS, Btrfs}

const (
	usualBlockSize = 4 << 10

	// xfsCreationBlocks must be free for XFS to create a file, which then takes none.
	xfsCreationBlocks = 16
)

// NewSized returns an empty disk that holds capacity bytes, in blocks of 4 KiB.
func NewSized(kind Kind, capacity int64) *Disk { return New(Traits{Kind: kind, Capacity: capacity}, 0) }

// block is the state of one of a file's blocks.
type block uint8

const (
	hole      block = iota
	allocated       // and never written
	dirty
	clean
	copied // dirty, while the medium still has the old version elsewhere
)

func (b block) takes() int64 {
	switch b {
	case hole:
		return 0
	case copied:
		return 2
	default:
		return 1
	}
}

func (b block) afterAllocation() block { return cmp.Or(b, allocated) }

func (b block) afterSync() block {
	if b == dirty || b == copied {
		return clean
	}
	return b
}

func (d *Disk) afterWrite(b block) block {
	if d.traits.Kind == Btrfs && (b == clean || b == copied) {
		return copied
	}
	return dirty
}

func (d *Disk) blockSize() int64 { return cmp.Or(d.traits.BlockSize, usualBlockSize) }

func (d *Disk) blocksIn(bytes int64) int64 { return (bytes + d.blockSize() - 1) / d.blockSize() }

// SetFree leaves room for that many more bytes, as if another program had taken
// or given back the rest. A negative number restores [Traits.Capacity].
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = d.traits.Capacity
	if bytes >= 0 {
		d.capacity = max(d.used()+bytes, 1)
	}
}

// Limited reports whether the disk can fill.
func (d *Disk) Limited() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.capacity > 0
}

// Used returns how many bytes of the disk are taken.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Disk) used() int64 {
	total := d.taken(d.root)
	for _, n := range d.unlinked {
		total += d.taken(n)
	}
	return total
}

func (d *Disk) taken(n *node) (total int64) {
	for _, child := range n.entries {
		total += d.taken(child)
	}
	if d.traits.Kind == "" {
		return total + int64(len(n.data))
	}
	for _, b := range n.blocks {
		total += b.takes() * d.blockSize()
	}
	return total
}

func (d *Disk) free() int64 {
	if d.capacity == 0 {
		return 1 << 40
	}
	free := max(d.capacity-d.used(), 0)
	if d.traits.Kind != "" {
		free -= free % d.blockSize()
	}
	return free
}

func (d *Disk) canCreate() bool {
	return d.traits.Kind != XFS || d.free() >= xfsCreationBlocks*d.blockSize()
}

// unlink notes that a file, if any, has lost its name.
func (d *Disk) unlink(n *node) {
	if n != nil && n.users > 0 && d.traits.Kind != "" {
		d.unlinked = append(d.unlinked, n)
	}
}

// release frees the deleted files that nobody has open any more.
func (d *Disk) release() {
	d.unlinked = slices.DeleteFunc(d.unlinked, func(n *node) bool { return n.users == 0 })
}

// take finds the space to change a range of a file, and returns for how many of
// its bytes there was room.
func (d *Disk) take(n *node, off, length int64, after func(block) block) int64 {
	free := d.free()
	if d.traits.Kind == "" {
		return min(length, max(int64(len(n.data))+free-off, 0))
	}
	for i := off / d.blockSize(); length > 0 && i < d.blocksIn(off+length); i++ {
		was := hole
		if i < int64(len(n.blocks)) {
			was = n.blocks[i]
		}
		free -= (after(was).takes() - was.takes()) * d.blockSize()
		if free < 0 {
			return max(i*d.blockSize()-off, 0)
		}
		for int64(len(n.blocks)) <= i {
			n.blocks = append(n.blocks, hole)
		}
		n.blocks[i] = after(was)
	}
	return length
}

// trim frees the blocks past a file's end.
func (d *Disk) trim(n *node) {
	n.blocks = n.blocks[:min(int64(len(n.blocks)), d.blocksIn(int64(len(n.data))))]
}

// syncedBlocks returns what the blocks of a file are once it is on the medium with
// that size.
func (d *Disk) syncedBlocks(n *node, size int64) []block {
	if d.traits.Kind == "" {
		return nil
	}
	blocks := make([]block, d.blocksIn(size))
	for i := range blocks {
		if i < len(n.blocks) {
			blocks[i] = n.blocks[i].afterSync()
		} else if int64(i) >= d.blocksIn(int64(len(n.data))) {
			blocks[i] = clean // a power cut has undone a truncation
		}
	}
	return blocks
}
