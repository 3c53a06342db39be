package statuspage_test

import (
	"flag"
	"math"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/statuspage"
	"github.com/furrow/furrow/log"
)

var screenshot = flag.String("screenshot", "", "draw the manual's picture of the page into this PNG `file`")

func TestDrawTheManualsPicture(t *testing.T) {
	if *screenshot == "" {
		t.Skip("give -screenshot to draw docs/status.png anew")
	}
	s, now := inMemory(t), noon
	h := statuspage.New(s, statuspage.Options{Now: func() time.Time { return now }})
	clicks := must(s.EnsureTopic("clicks", log.Config{Partitions: 12})).Partitions()[0]
	orders := must(s.EnsureTopic("orders", log.Config{Partitions: 4})).Partitions()[0]
	check(t, must(s.Group("emails")).Reset(orders, 0))
	for i := range 60 {
		x := float64(i)
		must(clicks.Append(make([]log.Record, int(4000+1500*math.Sin(x/6)+400*math.Sin(x*1.7)))...))
		end := must(orders.Append(make([]log.Record, int(200+3*x+60*math.Sin(x/2)))...))
		check(t, must(s.Group("billing")).Reset(orders, max(end-int64(3000*math.Exp(-(x-25)*(x-25)/60)), 0)))
		if i < 35 {
			check(t, must(s.Group("emails")).Reset(orders, end))
		}
		now = now.Add(5 * time.Second)
		get(t, h, "")
	}
	check(t, must(s.Group("emails")).Pause())
	server := httptest.NewServer(h)
	defer server.Close()
	chromium(t, "--screenshot="+*screenshot, "--window-size=860,420", "--hide-scrollbars", server.URL)
}
