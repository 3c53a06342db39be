package admin

import (
	"net/http"

	"github.com/furrow/furrow/internal/statuspage"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// Handler returns a status page for the store, which may be read-only: its topics and groups,
// its records, what is failing, dead letters, and what is scheduled. With the zero Options it
// changes nothing. It is safe for concurrent use.
//
// It works at any path, with or without [http.StripPrefix]. It starts no goroutine and needs no
// closing: the plots are of samples that it takes while somebody has the first page open.
//
// It shows every record to whoever reaches it, and checks neither who that is nor the Host
// header. Put it behind the program's own authentication.
func Handler(s *log.Store, opts Options) http.Handler {
	page := statuspage.Options{Buttons: opts.Buttons}
	if opts.Failures != nil {
		page.Failures = &opts.Failures.latest
	}
	return statuspage.New(s, page)
}

// Failures keeps the last 1,024 errors of handlers in memory, so that the status page can say
// why a record waits for another attempt. The zero Failures is ready, and it is safe for
// concurrent use.
type Failures struct {
	latest statuspage.Failures
}

// Of returns what to set as [consumer.Options.OnFailure] in the consumers of a group.
func (f *Failures) Of(group string) func(*consumer.HandlerError) {
	return func(e *consumer.HandlerError) { f.latest.Add(group, e) }
}
