package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/furrow/furrow/log/consumer"
)

func (q *queue) api(urls map[string]string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{tenant}/webhooks", func(w http.ResponseWriter, r *http.Request) {
		tenant, id := r.PathValue("tenant"), r.Header.Get("Idempotency-Key")
		delay, delayErr := time.ParseDuration(cmp.Or(r.URL.Query().Get("delay"), "0"))
		body, bodyErr := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if urls[tenant] == "" || id == "" || delayErr != nil || bodyErr != nil {
			http.Error(w, "want a known tenant, an Idempotency-Key, a delay such as 90s or none, and at most 1 MiB", http.StatusBadRequest)
			return
		}
		reply(w, "queued", q.enqueue(tenant, id, body, delay))
	})
	mux.HandleFunc("POST /{tenant}/redrive", func(w http.ResponseWriter, r *http.Request) {
		ofTenant := func(l consumer.Letter) bool { return string(l.Key) == r.PathValue("tenant") }
		moved, err := consumer.Redrive(r.Context(), q.dead, consumer.RedriveOptions{Choose: ofTenant})
		reply(w, fmt.Sprint(moved, " queued again"), err)
	})
	return mux
}

func reply(w http.ResponseWriter, text string, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, text)
}
