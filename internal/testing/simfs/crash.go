package simfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

const sector = 512

// Kill returns a copy of the disk as the death of the process would leave it:
// everything reads as before, and what was unsynced still is.
func (d *Disk) Kill() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	copies := map[*node]*node{}
	var clone func(n *node) *node
	clone = func(n *node) *node {
		if c := copies[n]; c != nil {
			return c
		}
		d.absorb(n)
		c := &node{data: bytes.Clone(n.data), stored: bytes.Clone(n.stored), writes: slices.Clone(n.writes), blocks: slices.Clone(n.blocks), modified: n.modified}
		if n.isDir {
			c = newDir()
		}
		copies[n] = c
		for name, child := range n.entries {
			c.entries[name] = clone(child)
		}
		for name, child := range n.storedEntries {
			c.storedEntries[name] = clone(child)
		}
		for _, l := range n.links {
			c.links = append(c.links, link{l.from, l.to, clone(l.node)})
		}
		return c
	}
	image := New(d.traits, d.rng.Uint64())
	image.root = clone(d.root)
	return image
}

// PowerCut returns a copy of the disk as a power cut might leave it. Each seed
// gives one of the ways.
func (d *Disk) PowerCut(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	image := New(d.traits, seed)
	image.root = d.survivor(d.root, image.rng)
	return image
}

// SyncedOnly returns a copy of the disk after the power cut that keeps nothing unsynced.
func (d *Disk) SyncedOnly() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	var stored func(n *node) *node
	stored = func(n *node) *node {
		if !n.isDir {
			return &node{data: bytes.Clone(n.stored), stored: bytes.Clone(n.stored), blocks: d.syncedBlocks(n, int64(len(n.stored))), modified: n.modified}
		}
		dir := newDir()
		for name, child := range n.storedEntries {
			dir.entries[name] = stored(child)
		}
		maps.Copy(dir.storedEntries, dir.entries)
		return dir
	}
	image := New(d.traits, 0)
	image.root = stored(d.root)
	return image
}

// odds returns the chance that each unsynced change to one node is kept. All
// and none are common in real life, and rare among coin tosses.
func odds(rng *rand.Rand) float64 { return []float64{0, 1, 1, 0.3, 0.5, 0.8, 0.9}[rng.IntN(7)] }

func (d *Disk) survivor(n *node, rng *rand.Rand) *node {
	if !n.isDir {
		d.absorb(n)
		content := n.survivingContent(rng)
		return &node{data: content, stored: bytes.Clone(content), blocks: d.syncedBlocks(n, int64(len(content))), modified: n.modified}
	}
	entries, keep := maps.Clone(n.storedEntries), odds(rng)
	for _, l := range n.links {
		if rng.Float64() < keep {
			l.apply(entries)
		}
	}
	dir := newDir()
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		dir.entries[name] = d.survivor(entries[name], rng)
	}
	maps.Copy(dir.storedEntries, dir.entries)
	return dir
}

func (n *node) survivingContent(rng *rand.Rand) []byte {
	content := bytes.Clone(n.stored)
	if len(n.writes) == 0 {
		return content
	}
	keep, size := odds(rng), int64(len(content))
	sizes := []int64{size}
	for _, w := range n.writes {
		size = max(size, w.at+int64(len(w.data)))
		if w.data == nil {
			size = w.at
		}
		sizes = append(sizes, size)
		switch {
		case rng.Float64() < keep:
			content = w.apply(content)
		case w.data != nil && keep > 0:
			content = mangle(content, w, rng)
		}
	}
	if keep == 1 || rng.IntN(3) > 0 {
		return content
	}
	// The size is stored apart from the data, and may be any that the file had.
	// Space that it gains may hold what was on the medium before.
	had := len(content)
	content = resized(content, sizes[rng.IntN(len(sizes))])
	if rng.IntN(4) == 0 {
		for i := had; i < len(content); i++ {
			content[i] = byte(rng.Uint32())
		}
	}
	return content
}

// mangle applies part of a write, or a wrong version of it.
func mangle(content []byte, w write, rng *rand.Rand) []byte {
	n := len(w.data)
	part := func(from, to int) {
		if from < to {
			content = write{w.at + int64(from), w.data[from:to]}.apply(content)
		}
	}
	switch rng.IntN(6) {
	case 0: // torn at any byte
		part(0, rng.IntN(n))
	case 1:
		part(rng.IntN(n), n)
	case 2: // some sectors
		for from := -int(w.at % sector); from < n; from += sector {
			if rng.IntN(2) == 0 {
				part(max(from, 0), min(from+sector, n))
			}
		}
	case 3: // garbled, where it was to change anything
		before := resized(bytes.Clone(content), max(int64(len(content)), w.at+int64(n)))
		part(0, n)
		for i, left := rng.IntN(n), 1+rng.IntN(sector); i < n && left > 0; i, left = i+1, left-1 {
			if at := w.at + int64(i); before[at] != w.data[i] {
				content[at] = byte(rng.Uint32())
			}
		}
	}
	return content
}

// Pending reports whether a file or directory has changes that are not synced.
func (d *Disk) Pending(path string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, _, n := d.find(path)
	return n != nil && len(n.writes)+len(n.links) > 0
}

// Unsynced reports whether a power cut could change a log file, or bring back a name.
func (d *Disk) Unsynced() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	var unsynced func(name string, n *node) bool
	unsynced = func(name string, n *node) bool {
		for name, child := range n.entries {
			if unsynced(name, child) {
				return true
			}
		}
		return len(n.writes) > 0 && strings.HasSuffix(name, ".log") ||
			slices.ContainsFunc(n.links, func(l link) bool { return l.from != "" })
	}
	return unsynced("", d.root)
}

// Files returns what each file in a directory holds.
func (d *Disk) Files(dir string) map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	if _, _, n := d.find(dir); n != nil {
		for name, child := range n.entries {
			d.absorb(child)
			if !child.isDir {
				files[name] = bytes.Clone(child.data)
			}
		}
	}
	return files
}
