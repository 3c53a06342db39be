package tail

import "testing"

func TestWhichStreamsGetAWindow(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name               string
		minWindow          int64
		bytes, everyMillis int64 // of each of ten appends
		want               int64
	}{
		{"busy", 1000, 100, 10, 1000},
		{"a byte short", 1001, 100, 10, 0},
		{"slow", 1000, 100, 20, 0},
		{"with the clock going back", 1000, 100, -1, 0},
		{"where mapping is off", 0, 100, 1, 0},
	} {
		p, busy := pace{minWindow: c.minWindow}, false
		for i := range int64(10) {
			busy = p.count(c.bytes, 5000+i*c.everyMillis)
		}
		if p.span != c.want || busy != (c.want > 0) {
			t.Errorf("%s: the window is %d bytes (%t), want %d", c.name, p.span, busy, c.want)
		}
	}
}

func TestTheWindowFollowsTheRate(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name                      string
		span, bytes, millis, want int64
	}{
		{"steady", 4000, 4000, aheadMillis, 4000},
		{"slower", 4000, 2000, aheadMillis, 2000},
		{"at most doubled", 4000, 1 << 20, 1, 8000},
		{"at most the largest", 100_000, 1 << 20, 1, maxWindows * 1000},
		{"only just busy", 4000, 1000, busyMillis, 1000},
		{"no longer busy", 4000, 999, busyMillis, 0},
		{"too short a time to tell", 4000, 1, 0, 1000},
		{"with the clock going back", 4000, 1, -50, 1000},
	} {
		p := pace{minWindow: 1000, span: c.span, since: 5000}
		p.adjust(c.bytes, 5000+c.millis)
		if p.span != c.want {
			t.Errorf("%s: the window is %d bytes, want %d", c.name, p.span, c.want)
		}
	}
}
