package statuspage_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/internal/statuspage"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
)

func TestEachPageShowsItsPart(t *testing.T) {
	t.Parallel()
	s := newShop(t, "billing", "x")
	now := time.Now() // stands still, so that no figure counts as slow and is kept
	readOnly := statuspage.New(open(t, s.dir, log.Options{ReadOnly: true}), statuspage.Options{Now: func() time.Time { return now }})
	for query, texts := range map[string][]string{
		"":                                   {"orders 1 2 ", "billing orders 1 1"},
		"?page=topic&topic=orders":           {"Sync: always", "orders-0 0 2 1 "},
		"?page=group&group=billing":          {"orders-0 1 2 1 1 0"},
		"?page=records&topic=orders":         {"key x value x"},
		"?page=record&topic=orders&offset=1": {"Offset 1 of orders-0", "name x header x"},
		"?page=failing":                      {"billing orders-0 1 key x 1 in "},
		"?page=dead":                         {"orders.dead", "orders billing no such card x"},
		"?page=letters&topic=orders.dead":    {"orders-0 at 0 billing 1 key x value x no such card x"},
		"?page=scheduled":                    {" UTC id x orders k reminder x"},
	} {
		wantText(t, get(t, s.handler(false), query), texts...)
		wantText(t, get(t, readOnly, query), texts...)
	}
	wantText(t, get(t, s.handler(false), "?page=failing"), "min bank is down x", "billing orders-0 0 1 no such card x")
	wantText(t, get(t, readOnly, "?page=failing"), "min not known")

	must(s.orders.Append(keyed("later", "on")))
	wantText(t, get(t, readOnly, ""), "orders 1 3 ", "billing orders 1 2")
	check(t, s.orders.TruncateBefore(3))
	wantText(t, get(t, s.handler(false), "?page=failing"), "billing has missed 2 offsets", "No record waits")
}

func TestItWorksUnderAnyPrefix(t *testing.T) {
	t.Parallel()
	s := newShop(t, "billing", "x")
	h, mux := s.handler(true), http.NewServeMux()
	mux.Handle("/{$}", h)
	mux.Handle("/exact", h)
	mux.Handle("/a/tree/", h)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", h))
	mux.Handle("/with/slash/", http.StripPrefix("/with/slash/", h))
	mux.Handle("/tenants/{id}/log", h)
	server := httptest.NewServer(mux)
	defer server.Close()

	for _, path := range []string{"/", "/exact", "/a/tree/", "/stripped/", "/with/slash/", "/tenants/7/log"} {
		at := must(url.Parse(server.URL + path))
		visit := func(method, link string) string {
			response := must(server.Client().Do(must(http.NewRequestWithContext(t.Context(), method, must(at.Parse(link)).String(), nil))))
			defer response.Body.Close()
			at = response.Request.URL
			if response.StatusCode != http.StatusOK || at.Path != path {
				t.Fatalf("%s under %s: status %d at %s", link, path, response.StatusCode, at)
			}
			return string(must(io.ReadAll(response.Body)))
		}
		first := visit(http.MethodGet, "")
		wantText(t, visit(http.MethodGet, matches(`stylesheet" href="([^"]*)"`, first)[0]), "polyline {")
		page := visit(http.MethodGet, matches(`href="([^"]*)">billing`, first)[0])
		for _, notice := range []string{"The group is paused.", "The group has resumed."} {
			page = visit(http.MethodPost, matches(`action="([^"]*)"`, page)[0])
			wantText(t, page, notice, "Group billing")
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	h := newShop(t, markup, markup).handler(true)
	pages := crawl(t, h)
	pages["filter"] = get(t, h, "?name="+url.QueryEscape(markup))
	pages["error"] = ask(h, http.MethodGet, "?page=group&group=no"+url.QueryEscape(markup)).Body.String()
	for query, page := range pages {
		if strings.Contains(page, "<script") || strings.Contains(page, "<img") || strings.Contains(page, "ZgotmplZ") {
			t.Errorf("%s has markup: %s", query, page)
		}
		for _, link := range matches(`<[^>]* (?:href|src|action)="([^"]*)"`, page) {
			if !strings.HasPrefix(link, "?") && link != "data:," {
				t.Errorf("%s refers to %s", query, link)
			}
		}
	}
	all := strings.Join(slices.Collect(maps.Values(pages)), "")
	for _, place := range []string{"Group ", "key ", "value ", "name ", "header ", "no such card ", "bank is down ", "id ", "reminder "} {
		wantText(t, all, place+markup)
	}
	for _, query := range []string{"", "?page=style", "?page=none"} {
		policy := ask(h, http.MethodGet, query).Header().Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("%s has the policy %q", query, policy)
		}
	}
}

func TestBinaryAndHugeRecords(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), log.Options{})
	p := must(s.EnsureTopic("t", log.Config{})).Partitions()[0]
	huge := log.Record{Key: bytes.Repeat([]byte{0xff}, 1<<20), Value: bytes.Repeat([]byte("€"), 1<<20), Headers: make([]log.Header, 5000)}
	must(p.Append(keyed("\x00\xff\r\n", "left\u202eright"), log.Record{Value: []byte{}, Time: log.NoTime}, huge))
	h := admin.Handler(s, admin.Options{})

	wantText(t, get(t, h, "?page=records&topic=t"), `"\x00\xff\r\n" "left\u202eright"`, "none null empty", ` "`+strings.Repeat(`\xff`, 40)+`" … of 1.0 MiB`, "€€ … of 3.0 MiB")
	wantText(t, get(t, h, "?page=record&topic=t&offset=2"), "€€ … of 3.0 MiB", "And 4,900 more.")
	for query, page := range crawl(t, h) {
		if len(page) > 512<<10 {
			t.Errorf("%s has %d bytes", query, len(page))
		}
	}
	sameKey := matches(`href="([^"]*)">All with this key`, get(t, h, "?page=record&topic=t&offset=0"))[0]
	if got := offsetsIn(get(t, h, sameKey)); !slices.Equal(got, []string{"0/0"}) {
		t.Errorf("the binary key finds %v", got)
	}
	for part, want := range map[string][]byte{"key": huge.Key, "value": huge.Value} {
		w := ask(h, http.MethodGet, "?page=download&topic=t&offset=2&part="+part)
		if !bytes.Equal(w.Body.Bytes(), want) || w.Header().Get("Content-Type") != "application/octet-stream" ||
			w.Header().Get("Content-Disposition") != `attachment; filename="t-0-2.`+part+`"` {
			t.Errorf("the %s comes as %d bytes with %v", part, w.Body.Len(), w.Header())
		}
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), log.Options{})
	must(s.EnsureTopic("t", log.Config{Partitions: 2}))
	h := admin.Handler(s, admin.Options{})
	for query, want := range map[string]struct {
		status int
		text   string
	}{
		"?page=other":                                {404, `"other"`},
		"?page=topic&topic=other":                    {404, "other"},
		"?page=group&group=other":                    {404, `"other"`},
		"?page=records&topic=t&partition=2":          {404, "partition"},
		"?page=records&topic=t&partition=0&offset=9": {404, "out of range: 9"},
		"?page=records&topic=t&offset=0":             {400, "several partitions"},
		"?page=records&topic=t&time=soon":            {400, `"soon" is neither`},
		"?page=records&topic=t&key=xy&hex=1":         {400, "not hex"},
		"?page=records&topic=t&key=k&time=1h":        {400, "one of"},
		"?page=record&topic=t&partition=0":           {400, "offset is missing"},
		"?topics=-1":                                 {400, `"-1" is not a number`},
		"?topics=9223372036854775807":                {200, "Previous"},
	} {
		w := ask(h, http.MethodGet, query)
		wantText(t, w.Body.String(), want.text)
		if w.Code != want.status {
			t.Errorf("%s: status %d, want %d", query, w.Code, want.status)
		}
	}
	check(t, s.Close())
	for _, query := range []string{"", "?page=failing", "?page=dead", "?page=scheduled", "?page=records&topic=t"} {
		if w := ask(h, http.MethodGet, query); w.Code != http.StatusServiceUnavailable {
			t.Errorf("%s of a closed store: status %d", query, w.Code)
		}
	}
}

// A bubble does not end while a goroutine that was started in it lives.
func TestNoGoroutineIsLeftBehind(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), log.Options{})
	must(s.EnsureTopic("t", log.Config{}))
	synctest.Test(t, func(t *testing.T) {
		wantText(t, get(t, admin.Handler(s, admin.Options{}), ""), "Partitions: 1")
	})
}

func TestDirectoriesThatKafkaWrote(t *testing.T) {
	t.Parallel()
	root := os.Getenv("FURROW_KAFKA_FIXTURES")
	if root == "" {
		t.Skip("no log directories written by Kafka: set FURROW_KAFKA_FIXTURES to a directory of them")
	}
	listed := 0
	for _, path := range must(filepath.Glob(filepath.Join(root, "*", "lookups.json"))) {
		if filepath.Base(filepath.Dir(path)) == "legacy-v1" {
			continue // it does not open
		}
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(filepath.Dir(path))))
		before, s := filesIn(t, dir), open(t, dir, log.Options{ReadOnly: true})
		h := admin.Handler(s, admin.Options{})
		for _, query := range []string{"", "?page=failing", "?page=dead", "?page=scheduled"} {
			get(t, h, query)
		}
		for _, topic := range s.Topics() {
			get(t, h, "?page=topic&topic="+topic.Name())
			for _, search := range []string{"", "&key=k", "&time=1970-01-01"} {
				listed += len(offsetsIn(get(t, h, "?page=records&topic="+topic.Name()+search)))
			}
		}
		if !maps.Equal(before, filesIn(t, dir)) {
			t.Errorf("%s has changed", path)
		}
	}
	if listed == 0 {
		t.Error("no record was listed")
	}
}
