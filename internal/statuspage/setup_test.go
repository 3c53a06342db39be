package statuspage_test

import (
	"context"
	"errors"
	"html"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/logtest"
	"github.com/furrow/furrow/log/schedule"
)

// markup stands in every place where a user's text can.
const markup = `"'><script>document.title="ran"</script><img src=x> &amp; a+b%20#`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, opts log.Options) *log.Store {
	s := must(log.Open(dir, opts))
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// inMemory is for stores whose many files would take long to sync.
func inMemory(t *testing.T) *log.Store {
	disk := logtest.NewDisk()
	t.Cleanup(func() { check(t, disk.Close()) })
	return must(disk.Open(log.Options{}))
}

func keyed(key, value string) log.Record { return log.Record{Key: []byte(key), Value: []byte(value)} }

// shop is a store with one of everything. In "orders", offset 0 has become a dead letter
// and offset 1 waits for an hour.
type shop struct {
	dir       string
	store     *log.Store
	orders    *log.Partition
	group     *log.Group
	scheduler *schedule.Scheduler
	failures  admin.Failures
}

func newShop(t *testing.T, group, text string) *shop {
	s := &shop{dir: t.TempDir()}
	s.store = open(t, s.dir, log.Options{})
	s.orders = must(s.store.EnsureTopic("orders", log.Config{})).Partitions()[0]
	dead := must(s.store.EnsureTopic("orders.dead", log.Config{}))
	rec := keyed("key "+text, "value "+text)
	rec.Headers = []log.Header{{Key: "name " + text, Value: []byte("header " + text)}}
	must(s.orders.Append(rec, rec))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	member, done := must(consumer.Join(s.store, group, "orders")), make(chan error, 1)
	opts := consumer.Options{Retry: consumer.Retry{Attempts: 3, Delay: time.Hour}, DeadLetter: dead, OnFailure: s.failures.Of(group)}
	go func() {
		done <- consumer.Run(ctx, member, opts, func(_ context.Context, m consumer.Message) error {
			if m.Offset == 0 {
				return consumer.Permanent(errors.New("no such card " + text))
			}
			return errors.New("bank is down " + text)
		})
	}()
	s.group = must(s.store.Group(group))
	for ctx.Err() == nil && len(must(s.group.Progress(s.orders)).Retries) == 0 {
		time.Sleep(time.Millisecond) // nothing announces a stored retry
	}
	check(t, ctx.Err())
	cancel()
	check(t, <-done, member.Close())

	s.scheduler = must(schedule.Open(s.store, schedule.Options{}))
	check(t, s.scheduler.Add(schedule.Entry{ID: "id " + text, At: time.Now().Add(time.Hour), Topic: "orders", Record: keyed("k", "reminder "+text)}))
	return s
}

func (s *shop) handler(buttons bool) http.Handler {
	return admin.Handler(s.store, admin.Options{Buttons: buttons, Failures: &s.failures})
}

func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() && d.Name() != ".lock" {
			files[path] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	return files
}

func ask(h http.Handler, method, query string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "/"+query, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

// get returns a page that must be there.
func get(t *testing.T, h http.Handler, query string) string {
	t.Helper()
	w := ask(h, http.MethodGet, query)
	if w.Code != http.StatusOK {
		t.Fatalf("%s: status %d: %s", query, w.Code, textOf(w.Body.String()))
	}
	return w.Body.String()
}

func matches(pattern, page string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(m[1]))
	}
	return found
}

var tag = regexp.MustCompile(`<[^>]*>`)

// textOf returns what a reader sees, with single spaces.
func textOf(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(page, " "))), " ")
}

func wantText(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(textOf(page), text) {
			t.Errorf("the page lacks %q: %.2000s", text, textOf(page))
		}
	}
}

// crawl returns the first pages that links lead to, by their query.
func crawl(t *testing.T, h http.Handler) map[string]string {
	t.Helper()
	const limit = 200
	pages := map[string]string{}
	for queue := []string{""}; len(queue) > 0 && len(pages) < limit; queue = queue[1:] {
		if _, seen := pages[queue[0]]; !seen && !strings.Contains(queue[0], "page=download") {
			pages[queue[0]] = get(t, h, queue[0])
			queue = append(queue, matches(`<a href="([^"]*)"`, pages[queue[0]])...)
		}
	}
	return pages
}

// follow returns a page and all that come after it.
func follow(t *testing.T, h http.Handler, query string) (pages []string) {
	t.Helper()
	for next := []string{query}; len(next) > 0; next = matches(`href="([^"]*)" rel="next"`, pages[len(pages)-1]) {
		if len(pages) > 1000 {
			t.Fatalf("%s: the pages do not end", query)
		}
		pages = append(pages, get(t, h, next[0]))
	}
	return pages
}

// offsetsIn returns the records that pages list, as "offset/partition".
func offsetsIn(pages ...string) (found []string) {
	for _, link := range matches(`href="\?offset=(\d+&amp;page=record&amp;partition=\d+)&`, strings.Join(pages, "")) {
		found = append(found, strings.Replace(link, "&page=record&partition=", "/", 1))
	}
	return found
}
