package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/logtest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// world is the service on a simulated disk, and its tenants' servers. Its clock is synctest's.
type world struct {
	t     *testing.T
	disk  *logtest.Disk
	began time.Time
	api   http.Handler
	stop  func() // as at a signal

	mu       sync.Mutex
	answer   http.HandlerFunc
	attempts []string // the id and time of each
}

// inWorld runs test beside a service whose tenants answer as given.
func inWorld(t *testing.T, answer http.HandlerFunc, test func(*testing.T, *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, disk: logtest.NewDisk(), began: time.Now(), answer: answer}
		defer w.disk.Close()
		w.start()
		defer func() { w.stop() }()
		test(t, w)
	})
}

func (w *world) start() {
	store, err := w.disk.Open(log.Options{})
	if err != nil {
		w.t.Fatal(err)
	}
	q, err := newQueue(store)
	if err != nil {
		w.t.Fatal(err)
	}
	urls := map[string]string{"acme": "http://acme.test", "bolt": "http://bolt.test"}
	ctx, cancel := context.WithCancel(w.t.Context())
	var parts sync.WaitGroup
	// These fail at a power cut. Any other failure shows in what is delivered.
	parts.Go(func() { _ = q.later.Run(ctx) })
	parts.Go(func() { _ = q.deliver(ctx, w, urls) })
	w.api = q.api(urls)
	w.stop = func() {
		cancel()
		parts.Wait()
		_ = store.Close()
	}
}

func (w *world) cutPower() {
	w.disk.PowerCut()
	w.stop()
	w.start()
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	w.mu.Lock()
	w.attempts = append(w.attempts, fmt.Sprint(r.Header.Get("Idempotency-Key"), "@", time.Since(w.began).Round(time.Second)))
	answer := w.answer
	w.mu.Unlock()
	recorder := httptest.NewRecorder()
	answer(recorder, r)
	return recorder.Result(), r.Context().Err()
}

func (w *world) answerWith(answer http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer = answer
}

// post calls the service, and wants a status.
func (w *world) post(target, id, body string, want int) string {
	w.t.Helper()
	r, recorder := httptest.NewRequest(http.MethodPost, target, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", id)
	w.api.ServeHTTP(recorder, r)
	if recorder.Code != want {
		w.t.Fatalf("%s got %d %s, want %d", target, recorder.Code, recorder.Body, want)
	}
	return recorder.Body.String()
}

// send queues a webhook for each id, and lets the service get as far as it can.
func (w *world) send(target string, ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		w.post(target, id, "{}", http.StatusOK)
	}
	synctest.Wait()
}

// after lets time pass, and returns the attempts since the last call.
func (w *world) after(wait time.Duration) (attempts []string) {
	time.Sleep(wait)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	attempts, w.attempts = w.attempts, nil
	return attempts
}

func (w *world) wantAfter(wait time.Duration, want ...string) {
	w.t.Helper()
	if got := w.after(wait); !slices.Equal(got, want) {
		w.t.Fatalf("the attempts were %q, want %q", got, want)
	}
}

func accept(http.ResponseWriter, *http.Request) {}

func refuse(status int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	}
}

func TestARepeatedRequestSendsNothingMore(t *testing.T) {
	inWorld(t, accept, func(_ *testing.T, w *world) {
		w.send("/acme/webhooks", "a", "a")
		w.send("/acme/webhooks?delay=1h", "a", "later", "later")
		w.wantAfter(time.Minute, "a@0s")
		w.cutPower()
		w.send("/acme/webhooks", "a", "later")
		w.send("/bolt/webhooks", "a") // each tenant has its own ids
		w.wantAfter(2*time.Hour, "a@1m0s", "later@1h0m0s")
	})
}

func TestRetryAfterKeepsATenantsOrder(t *testing.T) {
	for _, header := range []string{"90", "Sat, 01 Jan 2000 00:01:30 GMT"} {
		t.Run(header, func(t *testing.T) {
			inWorld(t, refuse(http.StatusTooManyRequests, header), func(_ *testing.T, w *world) {
				w.send("/acme/webhooks", "a1", "a2", "a3")
				w.answerWith(accept)
				w.send("/bolt/webhooks", "b")
				w.wantAfter(time.Minute, "a1@0s", "b@0s")
				w.cutPower()
				w.wantAfter(time.Hour, "a1@1m30s", "a2@1m30s", "a3@1m30s")
			})
		})
	}
}

func TestAFailingTenantStopsNobody(t *testing.T) {
	inWorld(t, refuse(http.StatusServiceUnavailable, "60"), func(_ *testing.T, w *world) {
		var ids, resumed []string
		for i := range 9000 { // more than the window holds
			ids, resumed = append(ids, fmt.Sprint(i)), append(resumed, fmt.Sprint(i, "@1m0s"))
		}
		w.send("/acme/webhooks", ids...)
		w.answerWith(accept)
		w.send("/bolt/webhooks", "b")
		w.wantAfter(time.Second, "0@0s", "b@0s")
		w.wantAfter(time.Hour, resumed...)
	})
}

func TestAServerThatHangsIsTriedAgain(t *testing.T) {
	inWorld(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, func(_ *testing.T, w *world) {
		w.send("/acme/webhooks", "a")
		w.answerWith(accept)
		w.wantAfter(time.Hour, "a@0s", "a@11s")
	})
}

func TestAShutdownLetsADeliveryFinish(t *testing.T) {
	inWorld(t, func(http.ResponseWriter, *http.Request) { time.Sleep(3 * time.Second) }, func(_ *testing.T, w *world) {
		w.send("/acme/webhooks", "a1", "a2")
		w.stop()
		w.wantAfter(0, "a1@0s")
		w.start()
		w.wantAfter(time.Hour, "a2@3s")
	})
}

func TestDeadLettersAreRedrivenOnce(t *testing.T) {
	inWorld(t, refuse(http.StatusNotFound, ""), func(t *testing.T, w *world) {
		w.send("/acme/webhooks", "a1")
		w.wantAfter(time.Minute, "a1@0s")
		w.send("/bolt/webhooks", "b")
		w.wantAfter(time.Minute, "b@1m0s")
		w.answerWith(refuse(http.StatusBadGateway, ""))
		w.send("/acme/webhooks", "a2")
		if got := w.after(time.Hour); len(got) != 12 {
			t.Fatalf("the attempts were %q, want 12", got)
		}
		w.answerWith(accept)
		for _, want := range []string{"2 queued again\n", "0 queued again\n"} {
			if got := w.post("/acme/redrive", "", "", http.StatusOK); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		w.wantAfter(time.Hour, "a1@1h2m0s", "a2@1h2m0s")
	})
}

func TestAWebhookThatKillsTheServiceIsGivenUp(t *testing.T) {
	hangOnPoison := func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Key") == "poison" {
			<-r.Context().Done()
		}
	}
	inWorld(t, hangOnPoison, func(t *testing.T, w *world) {
		w.send("/acme/webhooks", "poison", "next")
		for range 3600 {
			got := w.after(time.Second)
			if len(got) == 0 {
				continue
			}
			if strings.HasPrefix(got[0], "next") {
				w.answerWith(accept)
				if got := w.post("/acme/redrive", "", "", http.StatusOK); got != "1 queued again\n" {
					t.Fatalf("got %q", got)
				}
				return
			}
			w.cutPower()
		}
		t.Fatal("the tenant is still held up")
	})
}

func TestARefusedRequestCanBeRepeated(t *testing.T) {
	inWorld(t, accept, func(_ *testing.T, w *world) {
		w.post("/nobody/webhooks", "a", "{}", http.StatusBadRequest)
		w.post("/acme/webhooks", "", "{}", http.StatusBadRequest)
		w.post("/acme/webhooks?delay=soon", "a", "{}", http.StatusBadRequest)
		w.post("/acme/webhooks", "a", strings.Repeat(" ", 1<<20+1), http.StatusBadRequest)
		undo := w.disk.Fill()
		w.post("/acme/webhooks", "a", strings.Repeat(" ", 1<<20), http.StatusServiceUnavailable)
		undo()
		w.wantAfter(time.Minute)
		w.send("/acme/webhooks", "a")
		w.wantAfter(time.Hour, "a@1m0s")
	})
}

func TestAJobWithoutHeadersIsSent(t *testing.T) {
	inWorld(t, accept, func(t *testing.T, w *world) {
		if err := post(t.Context(), w, "http://acme.test", consumer.Message{}); err != nil {
			t.Fatal(err)
		}
		w.wantAfter(time.Second, "@0s")
	})
}
