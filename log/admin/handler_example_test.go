package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
)

func ExampleHandler() {
	dir, err := os.MkdirTemp("", "furrow")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := log.Open(dir, log.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	if _, err := store.EnsureTopic("orders", log.Config{}); err != nil {
		panic(err)
	}

	// The page shows every record, so a real program puts its authentication in front.
	mux := http.NewServeMux()
	mux.Handle("/furrow/", admin.Handler(store, admin.Options{}))

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/furrow/", nil))
	fmt.Println(page.Code, strings.Contains(page.Body.String(), "orders"))
	// Output: 200 true
}
