package statuspage_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
)

// buttonsOf returns where each button on any page posts to, by its label.
func buttonsOf(t *testing.T, h http.Handler) map[string]string {
	buttons := map[string]string{}
	for _, page := range crawl(t, h) {
		labels := matches(`method="post".*?<button>([^<]*)`, page)
		for i, action := range matches(`method="post" action="([^"]*)"`, page) {
			buttons[labels[i]] = action
		}
	}
	return buttons
}

func TestButtonsDoWhatTheySay(t *testing.T) {
	t.Parallel()
	s := newShop(t, markup+"\n\x00", markup+"\r")
	h := s.handler(true)
	buttons := buttonsOf(t, h)
	press := func(label string, status int) {
		t.Helper()
		w := ask(h, http.MethodPost, buttons[label], "Sec-Fetch-Site", "same-origin")
		if w.Code != status {
			t.Fatalf("%s: status %d, want %d: %s", label, w.Code, status, textOf(w.Body.String()))
		}
	}
	wantOrders := func(want int) {
		t.Helper()
		if got := offsetsIn(get(t, h, "?page=records&topic=orders")); len(got) != want {
			t.Errorf("orders has %v, want %d records", got, want)
		}
	}

	press("Pause", http.StatusSeeOther)
	if !must(s.group.Paused()) {
		t.Error("the group is not paused")
	}
	wantText(t, get(t, h, ""), "paused")

	press("Retry now", http.StatusSeeOther)
	if due := must(s.group.Progress(s.orders)).Retries[0].Due; due.After(time.Now()) {
		t.Errorf("the record is due at %v", due)
	}

	dead := must(s.store.Topic("orders.dead")).Partitions()[0]
	must(dead.Append(must(dead.Get(0))))
	press("Redrive", http.StatusSeeOther)
	press("Redrive", http.StatusConflict)
	wantOrders(3)
	if page := get(t, h, "?page=letters&topic=orders.dead"); strings.Count(page, ">redriven<") != 1 || strings.Count(page, ">Redrive<") != 1 {
		t.Errorf("one of two letters has been redriven, and the page says: %s", textOf(page))
	}
	press("Redrive all", http.StatusSeeOther)
	wantOrders(4)

	press("Cancel", http.StatusSeeOther)
	press("Cancel", http.StatusNotFound)
	for e, err := range s.scheduler.Pending() {
		t.Errorf("still pending: %v, %v", e, err)
	}
}

func TestNothingElseChangesTheStore(t *testing.T) {
	t.Parallel()
	s := newShop(t, "billing", "x")
	check(t, s.store.Close())
	s.store = open(t, s.dir, log.Options{}) // with no work left in the background
	before, on := filesIn(t, s.dir), s.handler(true)
	buttons := buttonsOf(t, on)
	if got := slices.Sorted(maps.Keys(buttons)); !slices.Equal(got, []string{"Cancel", "Pause", "Redrive", "Redrive all", "Retry now"}) {
		t.Fatalf("the buttons are %q", got)
	}
	zero := admin.Handler(s.store, admin.Options{})
	readOnly := admin.Handler(open(t, s.dir, log.Options{ReadOnly: true}), admin.Options{Buttons: true})
	if n := len(buttonsOf(t, zero)) + len(buttonsOf(t, readOnly)); n > 0 {
		t.Errorf("%d buttons show where they are off", n)
	}
	for label, action := range buttons {
		for how, c := range map[string]struct{ got, want int }{
			"zero options": {ask(zero, http.MethodPost, action).Code, 403},
			"read-only":    {ask(readOnly, http.MethodPost, action).Code, 403},
			"GET":          {ask(on, http.MethodGet, action).Code, 404},
			"PUT":          {ask(on, http.MethodPut, action).Code, 405},
			"another site": {ask(on, http.MethodPost, action, "Sec-Fetch-Site", "cross-site").Code, 403},
			"another port": {ask(on, http.MethodPost, action, "Sec-Fetch-Site", "same-site").Code, 403},
			"old browser":  {ask(on, http.MethodPost, action, "Origin", "http://other.test").Code, 403},
		} {
			if c.got != c.want {
				t.Errorf("%s, %s: status %d, want %d", label, how, c.got, c.want)
			}
		}
	}
	if !maps.Equal(before, filesIn(t, s.dir)) {
		t.Error("the store's files have changed")
	}
	to := ask(on, http.MethodPost, "?page=pause&group=billing&back=//other.test/").Header().Get("Location")
	if !strings.HasPrefix(to, "?") {
		t.Errorf("a button leads away, to %q", to)
	}
}
