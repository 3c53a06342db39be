package cli_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

// withUI runs "furrow ui" while use does, and then interrupts it.
func withUI(t *testing.T, args []string, use func(address string)) {
	t.Helper()
	ui := start(t, append([]string{"ui"}, args...)...)
	address, _ := ui.stdout.ReadString('\n')
	if strings.HasPrefix(address, "http://127.0.0.1:") {
		use(strings.TrimSpace(address))
	} else {
		t.Errorf("it printed %q", address)
	}
	ui.interrupt()
	(<-ui.done).wantExit(t, 0)
}

// wantPage sends host, unless it is empty, as the Host header alone.
func wantPage(t *testing.T, method, address, host string, status int, text string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address, nil)
	check(t, err)
	request.Host = host
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode != status || !strings.Contains(string(body), text) {
		t.Errorf("%s %s as %q: status %d, want %d with %q: %s", method, address, host, response.StatusCode, status, text, body)
	}
}

func TestUIFollowsAWriterAndChecksTheHost(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, err := log.Open(dir, log.Options{})
	check(t, err)
	defer store.Close()
	withUI(t, []string{dir, "--listen", "localhost:0"}, func(address string) {
		topic, err := store.EnsureTopic("late", log.Config{})
		check(t, err)
		_, err = topic.Append(log.Record{Value: []byte("a secret")})
		check(t, err)
		wantPage(t, "GET", address, "", 200, ">late<")
		records := address + "?page=records&topic=late"
		for _, host := range []string{"", "localhost", "LOCALHOST:9", "[::1]:8080", "127.0.0.1"} {
			wantPage(t, "GET", records, host, 200, "a secret")
		}
		for _, host := range []string{"other.test", "localhost.other.test:80", "127.0.0.1.other.test", "0.0.0.0"} {
			wantPage(t, "GET", records, host, 403, "Host header")
		}
		wantPage(t, "POST", address+"?page=pause&group=g", "", 403, "buttons are off")
	})
}

func TestUIButtons(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	succeed(t, "one\n", "produce", dir, "t")
	run(t, "", "consume", dir, "t", "--group", "g").wantExit(t, 0)
	withUI(t, []string{dir, "--buttons"}, func(address string) {
		wantPage(t, "POST", address+"?page=pause&group=g", "", 200, "The group is paused.")
	})
	wantIn(t, succeed(t, "", "groups", "list", dir, "--json"), `"paused":`)
}

func TestUILeavesKafkasDirectoryAlone(t *testing.T) {
	t.Parallel()
	const segment = "t-0/00000000000000000000.log"
	source, o := t.TempDir(), operator{t, t.TempDir()}
	succeed(t, "from a broker\n", "produce", source, "t")
	batches, err := os.ReadFile(filepath.Join(source, segment))
	check(t, err)
	check(t, os.Mkdir(filepath.Join(o.dir, "t-0"), 0o700))
	check(t, os.WriteFile(filepath.Join(o.dir, segment), batches, 0o600))
	o.unchanged(func() {
		withUI(t, []string{o.dir}, func(address string) {
			wantPage(t, "GET", address+"?page=records&topic=t", "", 200, "from a broker")
		})
		o.exits(1, "ui DIR --buttons", "is Kafka's")
	})
}

func TestUIRefusesOtherAddressesAndDirectories(t *testing.T) {
	t.Parallel()
	empty := t.TempDir()
	for _, address := range []string{"0.0.0.0:0", "[::]:0", "other.test:0"} {
		run(t, "", "ui", empty, "--listen", address).wantExit(t, 2, "not a loopback address")
	}
	run(t, "", "ui", empty, "--listen", "8080").wantExit(t, 2, "missing port")
	run(t, "", "ui", empty).wantExit(t, 1, "no store at")
}
