package schedule

import (
	"testing"
	"time"
	_ "time/tzdata" // for machines without zones

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

func TestOccurrences(t *testing.T) {
	t.Parallel()
	const berlin, layout = "CRON_TZ=Europe/Berlin ", "2006-01-02 15:04"
	for _, c := range []struct {
		name, cron, from string
		want             []string // in UTC
	}{
		{"UTC by default", "0 9 * * mon", "2030-06-01 00:00", []string{"2030-06-03 09:00", "2030-06-10 09:00"}},
		{"as pasted", " TZ=Asia/Kolkata\t0  9 * * *\r\n", "2030-06-01 00:00", []string{"2030-06-01 03:30"}},
		{"with seconds", "0 */20 * * * *", "2030-06-01 00:00", []string{"2030-06-01 00:00", "2030-06-01 00:20"}},
		{"a skipped time", berlin + "30 2 * * *", "2030-03-30 00:00", []string{"2030-03-30 01:30", "2030-03-31 01:00", "2030-04-01 00:30"}},
		{"two skipped times", berlin + "0,30 2,3 * * *", "2030-03-31 00:00", []string{"2030-03-31 01:00", "2030-03-31 01:30", "2030-04-01 00:00"}},
		{"a repeated time", berlin + "30 2 * * *", "2030-10-26 00:00", []string{"2030-10-26 00:30", "2030-10-27 00:30", "2030-10-28 01:30"}},
		{"hourly in autumn", berlin + "30 * * * *", "2030-10-27 00:00", []string{"2030-10-27 00:30", "2030-10-27 01:30", "2030-10-27 02:30"}},
		{"hourly in spring", berlin + "30 * * * *", "2030-03-31 00:00", []string{"2030-03-31 00:30", "2030-03-31 01:30", "2030-03-31 02:30"}},
		{"a skipped midnight", "TZ=America/Sao_Paulo @daily", "2018-11-03 00:00", []string{"2018-11-03 03:00", "2018-11-04 03:00", "2018-11-05 02:00"}},
		{"a shift of half an hour", "TZ=Australia/Lord_Howe 45 1 * * *", "2030-04-06 00:00", []string{"2030-04-06 14:45", "2030-04-07 15:15"}},
		{"the end of a leap year", berlin + "0 12 * * *", "2040-12-30 12:00", []string{"2040-12-31 11:00", "2041-01-01 11:00"}},
		{"leap days", "0 0 29 2 *", "2096-01-01 00:00", []string{"2096-02-29 00:00", "2104-02-29 00:00"}},
		{"an interval", berlin + "@every 24h", "2030-03-30 12:00", []string{"2030-03-30 12:00", "2030-03-31 12:00"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			check(t, w.Add(Entry{At: must(time.Parse(layout, c.from)), Cron: c.cron, Topic: "out"}))
			for i, text := range c.want {
				due := must(time.Parse(layout, text))
				w.drain(due.Sub(noon) - 1)
				early := len(w.records("out")) - i
				w.drain(due.Sub(noon))
				if recs := w.records("out"); early != 0 || len(recs) != i+1 || !recs[i].Time.Equal(due) {
					t.Fatalf("at %s: %d came early, and there are %v", text, early, recs)
				}
			}
		})
	}
}

func TestATimeOfDayIsDueOnceADay(t *testing.T) {
	t.Parallel()
	rng := seeded.Rand(t)
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca"} {
		text := "TZ=" + zone + " " + []string{"0", "15", "30"}[rng.IntN(3)] + " " + string(rune('0'+rng.IntN(4))) + " * * *"
		r := must(parseCron(text))
		last := time.Unix(0, r.after(0, noon.UnixNano())).In(r.zone)
		for range 15 * 365 {
			next := time.Unix(0, r.after(0, last.UnixNano())).In(r.zone)
			if want := time.Date(last.Year(), last.Month(), last.Day()+1, 0, 0, 0, 0, time.UTC); next.Day() != want.Day() {
				t.Fatalf("%s: %v follows %v", text, next, last)
			}
			last = next
		}
	}
}

func TestMissedOccurrences(t *testing.T) {
	t.Parallel()
	for policy, want := range map[MissedPolicy][]string{
		DeliverOnce: {"13:00", "17:00", "18:00"},
		DeliverAll:  {"13:00", "14:00", "15:00", "16:00", "17:00", "18:00"},
		SkipLate:    {"16:00", "18:00"},
	} {
		for _, text := range []string{"@hourly", "@every 1h"} {
			w := newWorld(t)
			e := Entry{ID: "report", Cron: text, Topic: "out", Missed: policy}
			check(t, w.Add(e))
			w.restart()
			w.set(4*time.Hour + 30*time.Second)
			check(t, w.Add(e)) // as at every start
			w.drain(4*time.Hour + 30*time.Second)
			w.drain(5*time.Hour + 2*time.Minute)
			w.drain(6 * time.Hour)
			var got []string
			for _, rec := range w.records("out") {
				got = append(got, rec.Time.UTC().Format("15:04"))
			}
			same(t, text, got, want...)
		}
	}
}

func TestAChangedRecurringEntryIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	hourly := func(value string) Entry {
		return Entry{ID: "a", Cron: "@hourly", Topic: "out", Record: log.Record{Value: []byte(value)}}
	}
	check(t, w.Add(hourly("old")), w.Add(hourly("new")))
	same(t, "pending", pendingIn(w.Scheduler), "new")
	check(t, w.Add(hourly("old"), hourly("new")))
	w.drain(time.Hour)
	check(t, w.Cancel("a"))
	w.drain(year)
	same(t, "arrived", w.arrived("out"), "new")
}

func TestARecurringEntryWithoutAnIDCanBeCancelled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check(t, w.Add(Entry{Cron: "@daily", Topic: "out"}))
	for e, err := range w.Pending() {
		check(t, err, w.Cancel(e.ID))
	}
	same(t, "pending", pendingIn(w.Scheduler))
}
