package statuspage_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// chromium runs a headless browser on a page, and returns what it prints.
func chromium(t *testing.T, args ...string) string {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("FURROW_REQUIRE_CHROMIUM") == "" {
		t.Skip("chromium is not on PATH")
	}
	check(t, err)
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, append(flags, args...)...)
	cmd.Stderr, cmd.WaitDelay = &stderr, 10*time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out)
}

// user works the page in a second window, and writes down what that shows. The image keeps
// the browser from printing this document before the script has ended.
const user = `<!DOCTYPE html><pre></pre><img src="/wait"><script type="module">
const say = text => document.querySelector("pre").append(text + "\n")
const tab = open("about:blank")
const doc = () => { try { return tab.document } catch { return null } }
const go = async act => {
	const old = doc()
	act()
	while (doc() == null || doc() == old || doc().readyState != "complete" || !doc().body.innerText) {
		await new Promise(wake => setTimeout(wake, 10))
	}
	say(doc().body.innerText)
	if (doc().querySelector("script, img")) say("MARKUP")
}
const click = text => go(() => [...doc().querySelectorAll("a, button")].find(e => e.innerText.startsWith(text)).click())
try {
	await go(() => tab.location = "/debug/log/?still=1")
	say("menu is " + tab.getComputedStyle(doc().querySelector("nav")).display)
	const script = doc().createElement("script")
	script.text = "window.ran = true"
	doc().head.append(script)
	say("script ran: " + Boolean(tab.ran))

	await click("orders")
	doc().querySelector("[name=offset]").value = "1"
	await click("Find")
	await click("1")
	await click("All with this key")
	await click("Failing")
	await click("Retry now")
	await click('"')
	await click("Pause")
	await click("Dead letters")
	await click("orders.dead")
	await go(() => doc().querySelector("td button").click())
	await go(() => tab.location = "%s")
	await click("Scheduled")
	await click("Cancel")
} catch (e) {
	say("FAILED " + e)
}
fetch("/done")
</script>`

func TestInABrowser(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it takes seconds to start a browser")
	}
	s := newShop(t, markup, markup)
	finished, finish := context.WithCancel(t.Context())
	defer finish()
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	otherOrigin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!DOCTYPE html><form method="post" action="`+server.URL+
			`/debug/log/?page=redrive-all&topic=orders.dead"></form><script>document.forms[0].submit()</script>`)
	}))
	t.Cleanup(otherOrigin.Close)
	mux.Handle("/debug/log/", http.StripPrefix("/debug/log", s.handler(true)))
	mux.HandleFunc("/user", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, user, otherOrigin.URL) })
	mux.HandleFunc("/wait", func(http.ResponseWriter, *http.Request) { <-finished.Done() })
	mux.HandleFunc("/done", func(http.ResponseWriter, *http.Request) { finish() })

	dom := chromium(t, "--disable-popup-blocking", "--disable-background-timer-throttling", "--dump-dom", server.URL+"/user")
	seen, _, _ := strings.Cut(dom, "</pre>")
	wantText(t, seen, "menu is flex", "script ran: false", "From this offset on.", "header "+markup, "With this key",
		"bank is down "+markup, "The record is due now.", "The group is paused.", "no such card "+markup, "The letter has been redriven.",
		"Forbidden cross-origin request", "reminder "+markup, "The entry is cancelled.", "Nothing is scheduled.")
	if strings.Contains(seen, "MARKUP") || strings.Contains(seen, "FAILED") || !must(s.group.Paused()) {
		t.Errorf("the browser saw:\n%s", seen)
	}
}
