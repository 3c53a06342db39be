package view

import (
	"github.com/furrow/furrow/cache"
	"github.com/furrow/furrow/internal/disk/segfile"
)

// pageStride is how much is read ahead, or dropped, in one go. It is a multiple
// of the largest folio, of which the kernel drops only whole ones.
const pageStride = 4 << 20

// pages steers the page cache for a reader that is catching up. The calls are
// hints, so their errors are of no interest.
type pages struct {
	segment *segfile.Segment
	ahead   int64 // read-ahead has been asked for up to here
	kept    int64 // what the reader passed before here has been dropped
}

// advise is called after each read from a file.
func (g *pages) advise(c *Cursor, opts ReadOptions) {
	at := c.scan.Position
	if g.segment != c.segment {
		if opts.DropBehind && g.segment != nil {
			_ = cache.Drop(g.segment, g.kept, 1<<31-g.kept)
		}
		*g = pages{segment: c.segment, ahead: at, kept: at / pageStride * pageStride}
	}
	if !opts.DropBehind {
		return // the kernel's own read-ahead serves a scan that may fill the cache
	}
	if at+pageStride/2 > g.ahead && g.ahead < c.scan.End {
		g.ahead = max(g.ahead, at)
		n := min(pageStride, c.scan.End-g.ahead)
		_ = cache.ReadAhead(c.segment, g.ahead, n)
		g.ahead += n
	}
	// The last stride stays, because followers may want it.
	if behind := min(at, c.scan.End-pageStride) / pageStride * pageStride; behind > g.kept {
		_ = cache.Drop(c.segment, g.kept, behind-g.kept)
		g.kept = behind
	}
}
