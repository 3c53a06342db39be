package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestAWebhookGoesThroughRealSocketsAndFiles(t *testing.T) {
	t.Parallel()
	received := make(chan string, 1)
	tenant := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		received <- r.Header.Get("Idempotency-Key") + " " + string(body)
	}))
	defer tenant.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	dir, ended := t.TempDir(), make(chan error, 1)
	go func() { ended <- run(ctx, dir, listener, []string{"acme=" + tenant.URL}) }()

	req, err := http.NewRequest(http.MethodPost, "http://"+listener.Addr().String()+"/acme/webhooks?delay=1ms", strings.NewReader(`{"n":1}`))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Idempotency-Key", "a")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatal(resp.Status)
	}
	select {
	case got := <-received:
		if got != `a {"n":1}` {
			t.Errorf("the tenant got %q", got)
		}
	case err := <-ended:
		t.Fatalf("the service ended early: %v", err)
	}
	stop()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
}

func TestTheGuideShowsThisProgram(t *testing.T) {
	t.Parallel()
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\r", "")
	}
	guide := read("../../docs/queue.md")
	for _, name := range []string{"queue.go", "deliver.go", "api.go", "main.go"} {
		if !strings.Contains(guide, "```go file="+name+"\n"+read(name)+"```\n") {
			t.Errorf("docs/queue.md does not hold %s as it is", name)
		}
	}
	if got := strings.Count(guide, "```go file="); got != 4 {
		t.Errorf("docs/queue.md shows %d files, of which this test knows 4", got)
	}
}
