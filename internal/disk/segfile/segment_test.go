package segfile

import (
	"errors"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

func TestWhenTheEndOfARolledSegmentIsDamage(t *testing.T) {
	t.Parallel()
	const size, limit = 500, 10
	for _, c := range []struct {
		name      string
		reached   int64
		gapsBelow int64
		seal      sidefile.Seal // zero for none
		reason    string        // empty for no damage
		first     int64
	}{
		{name: "the next segment follows on", reached: limit},
		{name: "a gap where gaps are allowed", reached: 7, gapsBelow: limit},
		{name: "a gap elsewhere", reached: 7, gapsBelow: limit - 1, reason: "the rest of the segment, or the next segment, is missing", first: 7},
		{name: "shorter than its seal", reached: 7, gapsBelow: limit, seal: sidefile.Seal{Next: limit, Size: size + 1}, reason: "the segment is shorter than its seal says", first: 7},
		{name: "the seal names a successor that is gone", reached: 7, gapsBelow: limit, seal: sidefile.Seal{Next: 8, Size: size}, reason: "the segment is missing", first: 8},
	} {
		disk, dir, segments := newSegments(t, 1, 1, segment.Log)
		if c.seal.Size > 0 {
			check(t, vfs.Replace(disk, dir.File(0, sidefile.SealSuffix), c.seal.Marshal()))
		}
		err := segments[0].CheckEnd(segment.Span{End: size, Offset: c.reached, Limit: limit, GapsBelow: c.gapsBelow})
		damage, ok := errors.AsType[*logerr.CorruptError](err)
		if c.reason == "" && err != nil || c.reason != "" && (!ok || damage.Reason != c.reason || damage.First != c.first || damage.Next != limit) {
			t.Errorf("%s: got %v, want %q from offset %d", c.name, err, c.reason, c.first)
		}
	}
}
