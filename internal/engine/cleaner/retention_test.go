package cleaner

import (
	"testing"
	"time"

	"github.com/furrow/furrow/internal/engine/config"
)

func TestCountExpired(t *testing.T) {
	const now, ms = 1000, time.Millisecond
	three := []segmentInfo{{10, 700}, {10, 800}, {10, 900}}
	for name, c := range map[string]struct {
		segments []segmentInfo
		age      time.Duration
		bytes    int64
		want     int
		wait     time.Duration
	}{
		"no limits":                       {three, 0, 0, 0, never},
		"just too young":                  {three, 301 * ms, 0, 0, ms},
		"just old enough":                 {three, 300 * ms, 0, 1, 100 * ms},
		"age takes the newest too":        {three, ms, 0, 3, never},
		"just small enough":               {three, 0, 30, 0, never},
		"just too large":                  {three, 0, 29, 1, never},
		"size leaves the newest":          {three, 0, 1, 2, never},
		"the stricter limit counts":       {three, 300 * ms, 10, 2, 200 * ms},
		"an empty one is not the newest":  {[]segmentInfo{{10, 700}, {0, 0}}, 0, 1, 0, never},
		"an empty one does not expire":    {[]segmentInfo{{10, 700}, {0, 0}}, ms, 0, 1, never},
		"a young one shields those after": {[]segmentInfo{{10, 950}, {10, 100}}, 100 * ms, 0, 0, 50 * ms},
	} {
		n, wait := countExpired(c.segments, &config.Settings{RetainAge: c.age, RetainBytes: c.bytes}, now)
		if n != c.want || wait != c.wait {
			t.Errorf("%s: got %d and a wait of %v, want %d and %v", name, n, wait, c.want, c.wait)
		}
	}
}
