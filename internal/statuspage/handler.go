// Package statuspage is the status page behind admin.Handler and "furrow ui".
//
// The query alone chooses what is shown, and every link is a bare query, so the page
// works at whatever path it is given. It has no script, and starts no goroutine.
package statuspage

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/furrow/furrow/log"
)

// What one request may do. Whatever is left over gets a link, or waits for the next reload.
const (
	pageRows  = 50
	workTime  = time.Second
	workBytes = 32 << 20
)

const securityPolicy = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed assets
var assets embed.FS

// Options says what the page shows and allows.
type Options struct {
	Buttons  bool             // ignored in a read-only store
	Failures *Failures        // may be nil
	Now      func() time.Time // the default is time.Now
}

type handler struct {
	Options
	store     *log.Store
	meter     *meter
	templates *template.Template
	origins   http.CrossOriginProtection
}

// New returns the page of a store. It is safe for concurrent use.
func New(s *log.Store, opts Options) http.Handler {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Buttons && isReadOnly(s) {
		opts.Buttons = false
	}
	templates := template.New("").Funcs(template.FuncMap{
		"link": link, "count": count, "size": size, "clock": clock, "name": name,
		"relative": func(t time.Time) string { return relative(t, opts.Now()) },
	})
	return &handler{
		Options: opts, store: s, meter: newMeter(s, opts.Now),
		templates: template.Must(templates.ParseFS(assets, "assets/*.html")),
	}
}

func isReadOnly(s *log.Store) bool {
	return errors.Is(s.Update(func(*log.Tx) error { return nil }), log.ErrReadOnly)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin") // with none at all, a browser hides a form's origin too
	header.Set("Cache-Control", "no-store")

	r := &request{ctx: req.Context(), query: req.URL.Query(), now: h.Now, deadline: h.Now().Add(workTime)}
	var err error
	switch req.Method {
	case http.MethodGet, http.MethodHead:
		err = h.show(w, r)
	case http.MethodPost:
		err = h.press(w, req, r)
	default:
		header.Set("Allow", "GET, HEAD, POST")
		err = refusalError{http.StatusMethodNotAllowed, "the page takes GET, and its buttons POST"}
	}
	if err != nil {
		status := statusOf(err)
		h.render(w, status, "error", frame{Title: http.StatusText(status), Body: err.Error()})
	}
}

// frame is what surrounds every page.
type frame struct {
	Title   string
	Section string // of the menu
	Notice  string
	Buttons bool
	Here    string // the link to this page
	Reload  int    // in how many seconds, or 0
	Body    any    // for the page's own template
}

func (h *handler) show(w http.ResponseWriter, r *request) (err error) {
	page := r.query.Get("page")
	f := frame{Notice: notices[r.query.Get("done")], Buttons: h.Buttons, Here: r.with()}
	switch page {
	case "style":
		css, err := assets.ReadFile("assets/style.css")
		send(w, http.StatusOK, "text/css; charset=utf-8", css)
		return err
	case "download":
		return h.download(w, r)
	case "":
		page = "overview"
		o, err := h.overview(r)
		if err != nil {
			return err
		}
		f.Title, f.Section, f.Body, f.Reload = "Overview", page, o, o.reload
	case "topic":
		f.Title = "Topic " + r.query.Get("topic")
		f.Body, err = h.topic(r)
	case "group":
		f.Title = "Group " + name(r.query.Get("group"))
		f.Body, err = h.group(r)
	case "records":
		f.Title = "Records of " + r.query.Get("topic")
		f.Body, err = h.records(r)
	case "record":
		f.Title = "Record of " + r.query.Get("topic")
		f.Body, err = h.record(r)
	case "failing":
		f.Title, f.Section = "Failing", page
		f.Body, err = h.failing(r)
	case "dead":
		f.Title, f.Section = "Dead letters", page
		f.Body, err = h.deadTopics(r)
	case "letters":
		f.Title, f.Section = "Dead letters in "+r.query.Get("topic"), "dead"
		f.Body, err = h.letters(r)
	case "scheduled":
		f.Title, f.Section = "Scheduled", page
		f.Body, err = h.scheduled(r)
	default:
		err = fmt.Errorf("page %q: %w", page, log.ErrNotFound)
	}
	if err == nil {
		h.render(w, http.StatusOK, page, f)
	}
	return err
}

func (h *handler) render(w http.ResponseWriter, status int, page string, f frame) {
	var html bytes.Buffer
	if err := h.templates.ExecuteTemplate(&html, page, f); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if f.Reload > 0 {
		w.Header().Set("Refresh", fmt.Sprintf("%d; url=%s", f.Reload, f.Here))
	}
	send(w, status, "text/html; charset=utf-8", html.Bytes())
}

func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the browser has gone
}

// refusalError is an error that has a status of its own.
type refusalError struct {
	status int
	reason string
}

func (r refusalError) Error() string { return r.reason }

func statusOf(err error) int {
	refused, ok := errors.AsType[refusalError](err)
	switch {
	case ok:
		return refused.status
	case errors.Is(err, log.ErrNotFound), errors.Is(err, log.ErrOutOfRange):
		return http.StatusNotFound
	case errors.Is(err, log.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, log.ErrConflict), errors.Is(err, log.ErrTooLarge):
		return http.StatusConflict
	case errors.Is(err, log.ErrClosed), errors.Is(err, log.ErrFull):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
